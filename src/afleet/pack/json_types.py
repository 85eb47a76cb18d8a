"""The type of JSON and YAML documents whose schema afleet does not own, such as a user's settings.

afleet's own records are TypedDicts. Hooks import this module only under TYPE_CHECKING.
"""

from typing import Any

JsonObject = dict[str, Any]

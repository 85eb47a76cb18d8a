"""The strict YAML loader. It is apart from formats.py so that only a YAML parse imports PyYAML."""

import json
import re
from collections.abc import Hashable
from typing import NoReturn

import yaml

from afleet.repo.formats import ParseError


class StrictLoader(yaml.CSafeLoader):
    """Loads keys as unique strings, and any scalar that is not a canonical number or boolean as a string."""

    booleans_as_text = False
    allow_duplicates = False

    def construct_mapping(self, node: yaml.MappingNode, deep: bool = False) -> dict[Hashable, object]:
        if not isinstance(node, yaml.MappingNode):
            raise ParseError("this value is tagged as a map, but is not one.", node.start_mark.line + 1)
        seen_keys = set()
        for key, _ in node.value:
            if not isinstance(key, yaml.ScalarNode):
                raise ParseError("a key must be plain text. Put it in quotes.", key.start_mark.line + 1)
            if key.value in seen_keys and not self.allow_duplicates:
                raise ParseError(f'"{key.value}" appears twice. Keep one.', key.start_mark.line + 1)
            seen_keys.add(key.value)
        self.flatten_mapping(node)
        return {key.value: self.construct_object(value, deep=True) for key, value in node.value}

    def construct_number(self, node: yaml.ScalarNode) -> object:
        # YAML 1.1 reads 3.10 as 3.1, 0644 as 420 and 22:22 as 1342.
        number = json.loads(node.value) if re.fullmatch(r"-?(0|[1-9]\d{0,17})(\.\d+)?", node.value) else None
        return number if str(number) == node.value else node.value

    def reject_tag(self, node: yaml.Node) -> NoReturn:
        name = node.tag.rpartition(":")[2]
        raise ParseError(f"this value cannot have the tag !!{name}. Remove it.", node.start_mark.line + 1)

    def construct_boolean(self, node: yaml.ScalarNode) -> object:
        if str(node.value).lower() not in self.bool_values:
            self.reject_tag(node)
        return node.value if self.booleans_as_text else self.construct_yaml_bool(node)


StrictLoader.add_constructor("tag:yaml.org,2002:bool", StrictLoader.construct_boolean)
for _tag in ("set", "omap", "pairs"):  # documents are converted to JSON, which lacks these types
    StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", StrictLoader.reject_tag)
for _tag in ("int", "float"):
    StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", StrictLoader.construct_number)
for _tag in ("timestamp", "value", "binary"):
    StrictLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", lambda loader, node: node.value)

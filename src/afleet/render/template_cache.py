"""Cache the output of templates, because Jinja takes longer to import than most deploys take."""

from afleet.render.variables import TemplateVariables
from afleet.repo import source_cache
from afleet.repo.formats import ParseError
from afleet.repo.tree import SourceFile
from afleet.repo.validation import ValidationErrors
lazy from afleet.render import templates


class TemplateRenderer:
    """Renders templates with one machine's variables."""

    def __init__(self, variables: TemplateVariables, problems: ValidationErrors) -> None:
        self._variables = variables
        self._problems = problems
        # `ascii` distinguishes the spellings of a boolean.
        self._serialized_variables = {name: ascii(value) for name, value in variables.items()}

    def render_template(self, source: SourceFile) -> SourceFile | None:
        """Return the rendered `source`, or None after an error."""
        data = source.data
        try:
            # The key has only the variables that the template names, so that machines share its output.
            values = [self._serialized_variables.get(name) for name in _list_names(data)]
            output = source_cache.get_or_compute(
                ("template", data, values), lambda: templates.render_template(data, self._variables)
            )
        except ParseError as error:
            self._problems.add(source.origin, error.message, line=error.line)
            return None
        return SourceFile(output, source.mode, source.origin)


def check_syntax(data: bytes) -> None:
    """Raise `ParseError` if `data` is not a valid template."""
    _list_names(data)


@source_cache.memoize
def _list_names(data: bytes) -> list[str]:
    return templates.compile_template(data).names

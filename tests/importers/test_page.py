"""Properties of the lenient Markdown parser."""

from hypothesis import given, settings
from hypothesis import strategies as st

from afleet.importers.agent_fleet.markdown import Page

quick_settings = settings(max_examples=60, derandomize=True, deadline=None, database=None)
cell_texts = st.text("abé |", max_size=8).map(lambda text: f"x{text}x")


@quick_settings
@given(
    st.permutations(["project", "path", "notes"]),
    st.lists(st.tuples(cell_texts, cell_texts, cell_texts)),
    st.booleans(),
)
def test_cells_are_found_by_header_in_any_order(columns, rows, has_blank_lines):
    lines = [
        map(str.title, columns),
        ["---"] * 3,
        *([cell.replace("|", "\\|") for cell in row] for row in rows),
    ]
    text = ("\n\n" if has_blank_lines else "\n").join(f"| {' | '.join(cells)} |" for cells in lines)
    assert [row.cells for row in Page("", text).iter_table_rows()] == [
        dict(zip(columns, cells, strict=True)) for cells in rows
    ]


@quick_settings
@given(st.lists(st.tuples(st.sampled_from("-*+"), st.sampled_from(" xX"), cell_texts, st.lists(cell_texts))))
def test_item_includes_its_continuation_lines(items):
    text = "\n".join(
        "\n".join([f"{bullet} [{mark}] {first}", *continuation_lines])
        for bullet, mark, first, continuation_lines in items
    )
    assert [(item.mark, item.text) for item in Page("", text).iter_checklist_items()] == [
        (mark.strip().lower(), "\n".join([first, *continuation_lines]))
        for _, mark, first, continuation_lines in items
    ]

import pytest

from boardkit import Identity, InvalidInput, NewTask
from boardkit_cli.commands.task.task_file import read_task_list
from support.cli import boardkit, boardkit_json

CLEAN = '{"task": "a", "input": {"é": 1}}\n{"task": "b", "after": ["a"], "safety": "once"}\n'
TABLE = 'task,input,after,safety\na,"{""é"": 1}",,\nb,,a,Once\n'
DEFAULTS = NewTask("", safety="idempotent")
TASKS = [NewTask("a", {"é": 1}, "idempotent"), NewTask("b", after=["a"])]
SAVED = {
    "clean": CLEAN.encode(),
    "byte order mark": CLEAN.encode("utf-8-sig"),
    "PowerShell": CLEAN.replace("\n", "\r\n").encode("utf-16"),
    "blank lines": CLEAN.replace("\n", "  \n\n").encode(),
    "no last newline": CLEAN.strip().encode(),
    "joined files": b"".join(line.encode("utf-8-sig") for line in CLEAN.splitlines(True)),
    "CSV": TABLE.encode(),
    "CSV from Excel": TABLE.replace(",", ";").replace("\n", ";;\r\n").encode("utf-8-sig"),
    "Unicode text from Excel": TABLE.replace(",", "\t").encode("utf-16"),
    "CSV with a title": f"sep=,\nOur tasks,,\n,,\n{TABLE.replace('task', ' Task ')},,\n".encode(),
    "copied from a chat": f"```csv\n{TABLE}```\n".encode(),
    "an array": ("[\n" + CLEAN.strip().replace("\n", ",\n") + "\n]").encode(),
}


@pytest.mark.parametrize("data", SAVED.values(), ids=SAVED)
def test_a_list_reads_the_same_however_it_was_saved(tmp_path, data):
    (tmp_path / "tasks").write_bytes(data)
    assert read_task_list(str(tmp_path / "tasks"), DEFAULTS) == TASKS


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (CLEAN.encode("cp1252"), "not UTF-8"),
        (CLEAN.replace('"', "\u201c").encode(), "curled"),
        (CLEAN.replace("after", "afer").encode(), "line 2 has the unknown field 'afer'"),
        (CLEAN.replace("once", "twice").encode(), "line 2 needs `safety`"),
        (b'{"task": "a", "task": "b"}', "duplicate key"),
        (b"[7]", "neither"),
        (b'{"task": "a"}\nb', "line 2 is not valid JSON"),
        (b'{"task": "a", "approvers": "bo"}', "line 1 needs `approvers`"),
        (b'{"task": "a", "delay": true}', "line 1: 'True' is not a length of time"),
        (b"task,not before\na,1/2/26", "line 2: '1/2/26' is not a time: its year must come first"),
        (b'a\n"b', "line 2 has quotes"),
        (b'"task"\n"a, b"\nc', "line 1 may be a label"),
        (b"[\n a\n b", "is not valid JSON"),
        (b'"a"\n["b"]', "neither"),
        (b'# Today\n"caf\\u00e9"', "line 2 has a backslash"),
        (b"task,afer\na,b", "unknown column 'afer'"),
        (b"task,input,input\na,1,2", "a second column 'input'"),
        (b"task,input\na,1,000", "line 2 has '000' under no heading"),
        (b'task,input\na,"1\nb,2', "line 2 is not valid CSV"),
        (b"task,input\na,{oops}", "line 2: its `input` is not valid JSON"),
        (b"task,priority\n\na,high", "line 3 needs `priority`"),
        (b"task,input\n,1", "line 2 needs `task`"),
        (b"name,input\na,1", "line 1 may be a label or part of a table"),
        (b'name,input\n"a, b",1', "line 1 may be a label or part of a table"),
        (b"build\ntask\ndeploy", "line 2 may be a label"),
        (b"task,input\n", "no tasks"),
        (b"task,priority\na,1\nTotal,1", "line 3 may be a row of totals"),
        (b"\x1b[32ma\x1b[0m", "control character"),
        (b"\n", "no tasks"),
    ],
)
def test_a_bad_list_is_refused_with_its_line_and_cause(tmp_path, data, cause):
    (tmp_path / "tasks").write_bytes(data)
    with pytest.raises(InvalidInput, match=cause):
        read_task_list(str(tmp_path / "tasks"), DEFAULTS)


@pytest.mark.parametrize(
    "text",
    [
        "7\né\xa0b",
        "# Today\r\n 7 \r\n\r\né b\r\n",
        "Task\n7\né b\n",
        "7,,\né b,,\n,,",
        '"7"\n"é b"',
    ],
)
def test_a_list_may_be_one_label_a_line(tmp_path, text):
    (tmp_path / "tasks").write_bytes(text.encode())
    assert read_task_list(str(tmp_path / "tasks"), NewTask("")) == [NewTask("7"), NewTask("é b")]


def test_a_cell_is_json_only_where_that_loses_nothing(tmp_path):
    cells = {"7": 7, "2.5": 2.5, "true": True, "007": "007", "1.10": "1.10", "1e5": "1e5", "a": "a"}
    (tmp_path / "tasks").write_text("task,input\n" + "".join(f"{c},{c}\n" for c in cells))
    assert {t.task: t.input for t in read_task_list(str(tmp_path / "tasks"), DEFAULTS)} == cells


def test_a_line_has_timers_and_approvers_of_its_own(board_file):
    ada, bo = sorted(Identity.generate().key for _ in range(2))
    rows = f'task,delay,approvers\na,7d,"{ada}, {bo}"\nb,,\n'
    boardkit("task", "add", board_file, "-", "--not-before", "2999-01-01", input=rows)
    a, b = boardkit_json("task", "list", board_file)
    assert a["approvers"] == [ada, bo]
    assert a["added_at"] < a["not_before"] < b["not_before"] == "2999-01-01T00:00:00.000Z"


def test_bulk_add_filters_release_and_reassign(board_file):
    def listed(*flags):
        return [task["task"] for task in boardkit_json("task", "list", board_file, *flags)]

    other = Identity.generate().key
    boardkit("task", "add", board_file, "--from", "-", input=CLEAN)
    assert listed("--ready") == ["a"]
    boardkit("task", "claim", board_file, "a")
    assert listed("--mine") == ["a"]
    boardkit("task", "release", board_file, "a", "--to", other)
    boardkit("task", "claim", board_file, "a", exits=5)
    assert len(boardkit_json("task", "reassign", board_file, other)) == 1
    assert boardkit_json("task", "claim", board_file, "a")["attempt"] == 2


@pytest.mark.parametrize(
    ("text", "labels"),
    [
        ('Paint\n"Buy nails, screws"\n', ["Paint", "Buy nails, screws"]),
        ('"Fix ""C:\\new"", then go",,\nPaint,,\n', ['Fix "C:\\new", then go', "Paint"]),
        ('task\n"C:\\new"\n', ["C:\\new"]),
        ('" a "\n"b, c"\n', [" a ", "b, c"]),
        ("[docs] Fix\nBump [skip ci]\n", ["[docs] Fix", "Bump [skip ci]"]),
        ("[docs] Fix links\n[ci] Pin Node\n", ["[docs] Fix links", "[ci] Pin Node"]),
        ('task,Remarks,notes\na,"ask Bo, today",{later\n', ["a"]),
    ],
)
def test_what_a_spreadsheet_adds_to_labels_is_left_out(tmp_path, text, labels):
    (tmp_path / "tasks.csv").write_text(text)
    assert read_task_list(str(tmp_path / "tasks.csv"), NewTask("")) == list(map(NewTask, labels))


def test_a_date_with_its_year_first_is_read(board_file):
    spellings = ["2999/03/04", "2999/3/4 0:00", "2999.03.04", "2999-03-04 00:00:00"]
    rows = "task,not_before\n" + "".join(f"{at},{each}\n" for at, each in enumerate(spellings))
    boardkit("task", "add", board_file, "-", input=rows)
    listed = boardkit_json("task", "list", board_file)
    assert [each["not_before"] for each in listed] == ["2999-03-04T00:00:00.000Z"] * 4


def test_an_escape_is_read_as_json_unless_the_file_is_called_csv(tmp_path):
    for name in ("tasks.txt", "tasks.csv"):
        (tmp_path / name).write_text('"caf\\u00e9"\n')
    assert read_task_list(str(tmp_path / "tasks.txt"), NewTask("")) == [NewTask("café")]
    with pytest.raises(InvalidInput, match="line 1 has a backslash"):
        read_task_list(str(tmp_path / "tasks.csv"), NewTask(""))

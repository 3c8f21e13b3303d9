"""What counts among the variables of a user's class."""

from lubench.base.variables import named_values, variables_hash


def defined(source):
    namespace = {"__name__": "__main__"}
    exec(source, namespace)
    return namespace["Mine"]


def test_annotations_and_the_line_of_a_class_do_not_count():
    source = "class Mine:\n    rate: float = {}\n"
    assert list(named_values(defined(source.format(0.5)))) == [0.5]
    assert variables_hash(defined(source.format(0.5))) == variables_hash(defined("\n" + source.format(0.5)))
    assert variables_hash(defined(source.format(0.5))) != variables_hash(defined(source.format(0.25)))


def test_environment_variables_count_when_a_tuple_or_a_list_names_them(monkeypatch):
    cls = defined(
        "import os\nclass Mine:\n"
        "    def fit(self):\n        return [os.environ.get(name) for name in ['LOW', 'MIDDLE', 'HIGH']]\n"
    )
    monkeypatch.setenv("MIDDLE", "1")
    before = variables_hash(cls)
    monkeypatch.setenv("MIDDLE", "2")
    assert variables_hash(cls) != before

"""Which members of a class the manual shows. A name counts only where it is written as code."""

import re

from support.manual import BLOCK

#: The manual gives these classes' fields as the settings of boardkit.toml, under these headings.
_SETTINGS = {"Policy": "Settings", "Waiver": "Waivers"}


def words(text):
    """The names in its code. One that is called is also given as `name(`."""
    code = [block["code"] for block in BLOCK.finditer(text) if block["language"] == "python"]
    code += re.findall(r"`([^`]+)`", BLOCK.sub("", text))
    names = re.findall(r"[^\W\d]\w*\(?", re.sub(r"\b-\b", "_", " ".join(code)))
    return {*names, *(name.rstrip("(") for name in names)}


class Manual:
    def __init__(self, text):
        self.text = text
        self._sections = re.split(r"^(?=## |\f)", text, flags=re.MULTILINE)
        [returned] = [each for each in self._sections if "Only these fields are public" in each]
        self._rows = dict(re.findall(r"^\| `(\w+)` (\|.*)", returned, re.MULTILINE))

    @classmethod
    def of(cls, checkout):
        pages = [checkout / "README.md", checkout / "SKILL.md", *checkout.glob("docs/**/*.md")]
        # A form feed parts the pages, so that no section runs on into the next one.
        return cls("\n\f".join(page.read_text(encoding="utf-8") for page in pages))

    def about(self, thing, around=None):
        """The words that go with a class or a function.

        They are those of its row in the table of public fields, or else of the sections that name
        it. A class that is not exported has those `around` it, of the class that hands it out.
        """
        name = thing.__name__.removeprefix("Async")
        if name in self._rows:
            found = words(self._rows[name])
        elif around is not None:
            found = set(around)
        else:
            found = set()
            for section in self._sections:
                heading = section.partition("\n")[0].split()[1:]
                if name in {*heading, *words(section)} or heading == [_SETTINGS.get(name)]:
                    found |= words(section)
        # As in `check.message`, or `status().surroundings`.
        for use in re.findall(rf"\b{name.lower()}(?:\(\))?\.(\w+\(?)", self.text):
            found |= words(f"`{use}`")
        if around is not None:
            for paragraph in self.text.split("\n\n"):
                if f"().{name.lower()}`" in paragraph:
                    found |= words(paragraph)
        return found

    def lets_callers_make(self, cls):
        """They make errors, settings, and what the manual calls or subclasses."""
        name = cls.__name__.removeprefix("Async")
        is_called = re.search(rf"\b{name}\(|\({name}\):", self.text)
        return issubclass(cls, BaseException) or name in _SETTINGS or bool(is_called)

"""Writes docs/reference.md from the docstrings of the installed nearwise."""

import importlib
import inspect
import re
from pathlib import Path

PAGE = Path(__file__).parent.parent / "docs/reference.md"
MODULES = ["nearwise", "nearwise.spatial", "nearwise.plot", "nearwise.dask"]
HEAD = (
    "# API reference\n\n`scripts/write_reference.py` makes this page from the docstrings. The tests run its examples."
)


def signature_of(name, thing):
    """Without annotations, which the stubs and `help` give."""
    if not callable(thing) or (inspect.isclass(thing) and issubclass(thing, Exception)):
        return name
    given = inspect.signature(thing)
    parameters = [one.replace(annotation=one.empty) for one in given.parameters.values() if one.name != "self"]
    return name + str(inspect.Signature(parameters))


def as_markdown(docstring):
    """Lists of parameters, and examples, keep their layout in code blocks."""
    prose, *sections = re.split(r"(?m)^(\w[\w ]*)\n-{3,}\n", docstring)
    blocks = [
        f"{title}:\n\n```{'pycon' if title == 'Examples' else 'text'}\n{body.strip()}\n```"
        for title, body in zip(sections[::2], sections[1::2], strict=True)
    ]
    return "\n\n".join([prose.strip(), *blocks])


def members_of(kind):
    for name in dir(kind):
        owner = next(one for one in kind.__mro__ if name in vars(one))
        member = getattr(kind, name)
        is_documented = (inspect.isfunction(member) or isinstance(member, property)) and member.__doc__
        if is_documented and owner.__module__.startswith("nearwise") and not name.startswith("_"):
            yield name, member


def describe(name, thing, described):
    """A method that several classes share is given once, under the first."""
    yield f"### {name}"
    yield f"`{signature_of(name, thing)}`"
    yield as_markdown(inspect.getdoc(thing))
    shared = {}
    for label, member in members_of(thing) if inspect.isclass(thing) else ():
        if described.setdefault(member, name) != name:
            shared.setdefault(described[member], []).append(f"`{label}`")
        else:
            yield f"**`{signature_of(f'{name}.{label}', member)}`**"
            yield as_markdown(inspect.getdoc(member))
    yield from (f"As in [{first}](#{first.lower()}): {', '.join(labels)}." for first, labels in shared.items())


def page():
    parts, described = [HEAD], {}
    for module in map(importlib.import_module, MODULES):
        names = sorted((name for name in module.__all__ if name[0] != "_"), key=lambda name: name != "Index")
        parts += [f"## {module.__name__}", as_markdown(inspect.getdoc(module))]
        parts += [part for name in names for part in describe(name, getattr(module, name), described)]
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), "utf-8")

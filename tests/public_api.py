"""The public names and signatures. ``python -m tests.public_api`` rewrites the pinned list."""

import importlib
import inspect
from pathlib import Path

PINNED = Path(__file__).with_name("public_api.txt")
MODULES = ("privsub", "privsub.attacks", "privsub.datasets", "privsub.deep", "privsub.plotting")


def public_objects(module_name):
    """Each public function and class, and the public members that privsub gives a class."""
    module = importlib.import_module(module_name)
    for name in module.__all__:
        found = getattr(module, name)
        yield f"{module_name}.{name}", found
        for member in dir(found) if inspect.isclass(found) else ():
            owner = next(base for base in found.__mro__ if member in vars(base))
            generated = member.startswith("set_") and member.endswith("_request")
            if (
                not member.startswith("_")
                and owner.__module__.startswith("privsub")
                and not generated
            ):
                yield f"{module_name}.{name}.{member}", getattr(found, member)


def signatures(module_name):
    for name, found in public_objects(module_name):
        if callable(found):
            signature = inspect.signature(found)
            bare = [p.replace(annotation=p.empty) for p in signature.parameters.values()]
            name += str(signature.replace(parameters=bare, return_annotation=signature.empty))
        yield name


if __name__ == "__main__":
    PINNED.write_text("".join(f"{line}\n" for module in MODULES for line in signatures(module)))

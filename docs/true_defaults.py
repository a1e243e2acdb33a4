"""Makes the API reference show the defaults of each signature.

Left alone, griffe takes the first of a docstring's choices for the default.
"""

from typing import Any

import griffe


class TrueDefaults(griffe.Extension):
    def on_object(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring is None or not isinstance(obj, griffe.Function | griffe.Class):
            return
        defaults = {parameter.name: parameter.default for parameter in obj.parameters}
        for section in obj.docstring.parsed:
            if section.kind is griffe.DocstringSectionKind.parameters:
                for described in section.value:
                    described.value = defaults.get(described.name)

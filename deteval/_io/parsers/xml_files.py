"""Parses XML label files safely, and writes them."""

from __future__ import annotations

import re
from xml.etree.ElementTree import Element, SubElement, TreeBuilder, indent, tostring
from xml.parsers import expat

from deteval._io.format import Source
from deteval._io.tables.numbers import shortest
from deteval._utils.errors import InputError, short_repr
from deteval._utils.files import read_bytes

_NOT_IN_XML = re.compile("[\x00-\x08\x0b-\x1f\ud800-\udfff\ufffe\uffff]")


def only_root(source: Source) -> Element:
    return parse_xml(source.path)


def parse_xml(path: str) -> Element:
    """The root element, with every tag in lower case. An empty file is an empty annotation."""
    content = read_bytes(path).lstrip()
    if not content:
        return Element("annotation")

    def refuse(entity: str, *_: object) -> None:
        raise InputError(
            f"{path} declares the XML entity {short_repr(entity)}. Entities are refused, since "
            "they can expand without limit: remove the DOCTYPE.",
            "xml-entity",
        )

    declared = re.match(rb"<\?xml[^>]*encoding\s*=\s*[\"']([-\w]+)", content)
    encoding = declared[1].decode() if declared else "UTF-8"
    builder, parser = TreeBuilder(), expat.ParserCreate()
    parser.buffer_text = True
    parser.EntityDeclHandler = refuse
    parser.StartElementHandler, parser.EndElementHandler = builder.start, builder.end
    parser.CharacterDataHandler = builder.data
    try:
        # expat itself knows no multi-byte encoding, such as GBK.
        parser.Parse(content.decode(encoding) if declared else content, True)
    except InputError:
        raise
    except (expat.ExpatError, ValueError, LookupError) as error:
        message = f"{path} is not well-formed XML in {encoding}: {error}."
        raise InputError(message, "malformed-xml") from error
    root = builder.close()
    for element in root.iter():
        element.tag = element.tag.lower()
    return root


def add_children(parent: Element, /, **values: str | float) -> None:
    for tag, value in values.items():
        SubElement(parent, tag).text = xml_text(value)


def xml_text(value: str | float) -> str:
    """Text without the characters that XML cannot hold, or a number at its shortest."""
    return _NOT_IN_XML.sub(" ", value) if isinstance(value, str) else shortest(value)


def xml_document(root: Element) -> str:
    indent(root)
    return tostring(root, "unicode") + "\n"

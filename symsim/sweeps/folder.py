"""A store's folder, and the study that it belongs to. See docs/formats.md."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from codegen.atomic import DRAFT, create_atomically, write_atomically
from symsim import documents
from symsim.errors import refusal

FORMAT = 2
FINGERPRINTS = ("fingerprint", "declaration")
METADATA = "zarr.json"
_FORMER_METADATA = (".zarray", ".zgroup", ".zmetadata", ".zattrs")
_PARTS = {
    "design": "the design",
    "record": "what is recorded",
    "seed": "the seed",
    "start": "the run that it starts from",
    "first_replica": "the replica that it starts from",
}
# What file managers and notebooks leave in any folder that they show.
_LITTER = (".DS_Store", "Thumbs.db", "desktop.ini", ".directory", ".ipynb_checkpoints")


def _as_text(content: Any) -> bytes:
    return json.dumps(content, indent=1).encode()


class Folder:
    """It belongs to the study that first writes its metadata, and takes no file of another.

    Attributes
    ----------
    attrs, arrays
        The attributes and the arrays' descriptions, as `adopt` found them.
    study
        A digest of the attributes that tell studies apart.
    """

    def __init__(self, path: Path) -> None:
        self.path, self.study, self._checked = path, "", b""
        self.attrs: dict[str, Any] = {}
        self.arrays: dict[str, Any] = {}

    @property
    def has_former_files(self) -> bool:
        """Whether it has format 1, or has not been converted to the end."""
        return (self.path / ".zattrs").exists()

    def is_vacant(self) -> bool:
        names = [each.name for each in self.path.iterdir()] if self.path.exists() else []
        return all(n in _LITTER or n.startswith("._") or n.endswith(DRAFT) for n in names)

    def claim(self, metadata: dict[str, Any]) -> bool:
        """False if another process was first."""
        return create_atomically(self.path / METADATA, _as_text(metadata))

    def adopt(self, wanted: Mapping[str, Any], fingerprints: list[str]) -> None:
        """Take over a store of this same study, and refuse any other folder."""
        path, mend = str(self.path), "Give store= another folder"
        try:
            stored, self.arrays = _parsed(self._metadata())
            is_known = (version := stored["symsim_format"]) in range(1, FORMAT + 1)
            if is_known and not (type(stored["block"]) is int and stored["block"] > 0):
                raise ValueError
            changed = _differences(stored, wanted, fingerprints) if is_known else []
            self.attrs, self.study = stored, _identity(stored)
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            what = f"{path!r} is not empty, and is not a store or has damaged metadata"
            raise refusal(what, f"{mend}.") from None
        if not is_known:
            what = f"The store {path!r} has format {version!r:.20}, and this reads up to {FORMAT}"
            raise refusal(what, f"Use a newer symsim. {mend} to start afresh.")
        if changed:
            what = f"The store {path!r} holds another study: it differs in {', '.join(changed)}"
            raise refusal(what, f"{mend}, or delete this one to start afresh.")

    def check(self) -> None:
        """That it still belongs to the study that was adopted."""
        try:
            if (text := self._metadata()) != self._checked:
                documents.require(_identity(_parsed(text)[0]) == self.study, "another study")
                self._checked = text
        except (FileNotFoundError, ValueError, TypeError, KeyError, AttributeError):
            what = f"The store {str(self.path)!r} was deleted or replaced during the sweep"
            raise refusal(what, "Give each study a folder of its own, and keep it.") from None

    def write_json(self, file: Path, content: Any, durable: bool = False) -> None:
        """Leaves a file alone that is right, so that a finished store needs no right to write."""
        text = _as_text(content)
        if not file.is_file() or file.read_bytes() != text:
            write_atomically(file, text, durable=durable, check=self.check)

    def remove_former_files(self) -> None:
        """The one that says that there are such files goes last."""
        for folder in (*(each for each in self.path.iterdir() if each.is_dir()), self.path):
            for name in _FORMER_METADATA:
                (folder / name).unlink(missing_ok=True)

    def _metadata(self) -> bytes:
        # Another process may convert the store between the first two tries.
        for name in (METADATA, ".zattrs"):
            try:
                return (self.path / name).read_bytes()
            except FileNotFoundError:
                continue
        return (self.path / METADATA).read_bytes()


def _parsed(text: bytes) -> tuple[dict[str, Any], dict[str, Any]]:
    """The attributes, and the descriptions of the arrays. Format 1 has those elsewhere."""
    content = json.loads(text)
    arrays = (content.get("consolidated_metadata") or {}).get("metadata", {})
    return dict(content.get("attributes", content)), dict(arrays)


def _identity(attrs: Mapping[str, Any]) -> str:
    keys = (*FINGERPRINTS, *_PARTS, "options", "block", "awkward_names")
    return documents.digest([attrs.get(key) for key in keys])


def _differences(
    stored: Mapping[str, Any], wanted: Mapping[str, Any], fingerprints: list[str]
) -> list[str]:
    changed = [] if any(stored.get(key) in fingerprints for key in FINGERPRINTS) else ["the model"]
    changed += [words for key, words in _PARTS.items() if stored.get(key) != wanted.get(key)]
    old, new = (json.loads(each["options"]) for each in (stored, wanted))
    return changed + [
        f"{key} (it has {old.get(key)!r:.60})" for key in new if old.get(key) != new[key]
    ]

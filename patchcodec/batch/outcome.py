"""What became of one file."""

from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

Converted = Literal["written", "copied", "already done", "skipped", "failed"]
Verified = Literal[
    "sound", "damaged", "missing model", "different", "incomplete", "unconfirmed", "missing", "gone"
]


@dataclass
class Outcome:
    source: Path
    status: Converted | Verified
    reason: str = ""
    target: Path | None = None
    bytes_in: int = 0
    bytes_out: int = 0
    lossy: bool | None = None
    notes: list[str] = field(default_factory=list)
    details: dict[str, Any] = field(default_factory=dict)
    is_output: bool = False  # it is skipped for being part of the result already

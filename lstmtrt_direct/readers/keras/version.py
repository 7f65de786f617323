"""Which Keras wrote a model. That decides formulas and how masks travel."""

import re
from dataclasses import dataclass

from ..._errors import Error, Unsupported

# Taken for a source that shows its major version only. That of Keras 3 is the last that was tested.
LATEST = {1: "1.2.2", 2: "2.15", 3: "3.16"}


@dataclass(frozen=True)
class Version:
    text: str
    number: tuple[int, ...]
    backend: str = ""
    guessed: bool = False  # only the major version is known

    @classmethod
    def parse(cls, text: object, backend: object = "", *, guessed: bool = False) -> "Version":
        found = re.match(r"(\d{1,3})(?:\.(\d{1,3}))?(?:\.(\d{1,3}))?", str(text))
        if not found:
            raise Error(f"the Keras version is {text!r}; expected one like '2.2.4', '2.2.4-tf' or '3.16'")
        number = tuple(int(part or 0) for part in found.groups())
        if number[0] not in LATEST:
            raise Unsupported(f"it is from Keras {text}, and only Keras 1, 2 and 3 are supported")
        return cls(str(text), number, str(backend or ""), guessed)

    @property
    def major(self) -> int:
        return self.number[0]

    @property
    def is_tf_keras(self) -> bool:
        return self.major == 2 and (self.text.endswith("-tf") or self.number >= (2, 4))

    @property
    def is_standalone(self) -> bool:
        """The Keras up to 2.3 that was not part of TensorFlow."""
        return self.major < 3 and not self.is_tf_keras

    @property
    def is_untested(self) -> bool:
        return self.number[:2] > Version.parse(LATEST[3]).number[:2]

    def __str__(self) -> str:
        return f"{'tf.keras' if self.is_tf_keras else 'Keras'} {self.major if self.guessed else self.text}"

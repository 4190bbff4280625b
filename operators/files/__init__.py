"""Reading and writing local files."""

from sp.operators.files.readers import from_csv, from_file, from_json
from sp.operators.files.writers import to_csv, to_file, to_json

__all__ = ["from_csv", "from_file", "from_json", "to_csv", "to_file", "to_json"]

"""A PEP 517 backend that needs nothing, so that `pip install` of this folder works with no package index."""

import base64
import hashlib
import io
import re
import tarfile
import zipfile
from pathlib import Path


def _project(key: str) -> str:
    # Python 3.10 has no tomllib.
    return str(re.findall(rf'^{key} = "(.*)"$', Path("pyproject.toml").read_text("utf-8"), re.MULTILINE)[0])


def _stem() -> str:
    return f"{_project('name').replace('-', '_')}-{_project('version')}"


def _metadata() -> bytes:
    return (
        "Metadata-Version: 2.2\n"
        f"Name: {_project('name')}\n"
        f"Version: {_project('version')}\n"
        f"Summary: {_project('description')}\n"
        f"Requires-Python: {_project('requires-python')}\n"
        "Description-Content-Type: text/markdown\n\n"
    ).encode() + Path("README.md").read_bytes()


def _sources() -> list[Path]:
    return [*sorted(Path("src").rglob("*.py")), Path("src/cairn/py.typed")]


def build_wheel(wheel_directory: str, config_settings: object = None, metadata_directory: object = None) -> str:
    info = f"{_stem()}.dist-info"
    files = {path.relative_to("src").as_posix(): path.read_bytes() for path in _sources()}
    files[f"{info}/METADATA"] = _metadata()
    files[f"{info}/WHEEL"] = b"Wheel-Version: 1.0\nGenerator: cairn_build\nRoot-Is-Purelib: true\nTag: py3-none-any\n"
    record = ""
    for path, data in files.items():
        digest = base64.urlsafe_b64encode(hashlib.sha256(data).digest()).rstrip(b"=").decode()
        record += f"{path},sha256={digest},{len(data)}\n"
    files[f"{info}/RECORD"] = f"{record}{info}/RECORD,,\n".encode()

    name = f"{_stem()}-py3-none-any.whl"
    with zipfile.ZipFile(Path(wheel_directory, name), "w") as wheel:
        for path, data in files.items():
            entry = zipfile.ZipInfo(path)  # with a fixed date, so the same sources give the same wheel
            entry.external_attr = 0o100644 << 16
            wheel.writestr(entry, data, zipfile.ZIP_DEFLATED)
    return name


def build_sdist(sdist_directory: str, config_settings: object = None) -> str:
    name = f"{_stem()}.tar.gz"
    with tarfile.open(Path(sdist_directory, name), "w:gz") as archive:
        for path in [Path("pyproject.toml"), Path("README.md"), Path("backend/cairn_build.py"), *_sources()]:
            archive.add(path, f"{_stem()}/{path.as_posix()}")
        entry = tarfile.TarInfo(f"{_stem()}/PKG-INFO")
        entry.size = len(_metadata())
        archive.addfile(entry, io.BytesIO(_metadata()))
    return name

"""Build the plugin's zip under build/. The same input always gives the same bytes.

build_zip.py                          the plugin alone
build_zip.py --bundle [PIP OPTIONS]   with its Python packages
"""

import runpy
import subprocess
import sys
import tempfile
import zipfile
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VERSION = runpy.run_path(str(ROOT / "contents/__init__.py"))["__version__"]
# The earliest time that a zip can hold.
TIMESTAMP = (1980, 1, 1, 0, 0, 0)


def plugin_files() -> dict[str, bytes]:
    sources = {*ROOT.glob("contents/**/*.py"), *ROOT.glob("contents/exec/*.*")}
    sources -= set(ROOT.glob("contents/tests/**/*"))
    paths = [ROOT / "plugin.yaml", ROOT / "resources/icon.svg", *sources]
    files = {path.relative_to(ROOT).as_posix(): path.read_bytes() for path in paths}
    files["plugin.yaml"] = files["plugin.yaml"].replace(b"@version@", VERSION.encode())
    return files


def package_files(pip_options: list[str]) -> dict[str, bytes]:
    with tempfile.TemporaryDirectory() as folder:
        install = [sys.executable, "-m", "pip", "install", "-q", "--disable-pip-version-check"]
        install += ["--target", folder, "--no-compile", "--only-binary=:all:", *pip_options]
        if subprocess.run([*install, "kubernetes", "protobuf", "javaproperties"]).returncode:
            sys.exit("pip could not fetch the packages. Check PIP_OPTIONS.")
        files = {
            path.relative_to(folder).as_posix(): path.read_bytes()
            for path in Path(folder).glob("**/*")
            # These two would hold the path of the building machine's Python.
            if path.is_file() and path.parent != Path(folder, "bin") and path.name != "RECORD"
        }
        # PyYAML's compiled module is named after the Python and the CPU that pip really chose.
        [compiled] = Path(folder).glob("yaml/_yaml.*")
    files["BUILT_FOR"] = compiled.name.split(".")[1].encode()
    return {f"contents/vendor/{name}": content for name, content in files.items()}


def write_zip(name: str, files: dict[str, bytes]) -> Path:
    path = ROOT / "build" / f"{name}.zip"
    path.parent.mkdir(exist_ok=True)
    # Rundeck looks for a root folder named like the zip, and for entries for the folders in it.
    folders = {f"{parent}/": b"" for file in files for parent in Path(name, file).parents[:-1]}
    entries = folders | {f"{name}/{file}": content for file, content in files.items()}
    with zipfile.ZipFile(path, "w") as archive:
        for entry, content in sorted(entries.items()):
            info = zipfile.ZipInfo(entry, TIMESTAMP)
            info.external_attr = (0o40755 if entry in folders else 0o100644) << 16
            archive.writestr(info, content, zipfile.ZIP_DEFLATED)
    return path


def main(arguments: list[str]) -> None:
    name, files = f"kubernetes-workloads-{VERSION}", plugin_files()
    if arguments and arguments[0] == "--bundle":
        name, files = f"{name}-bundle", files | package_files(arguments[1:])
    elif arguments:
        sys.exit(__doc__)
    print(write_zip(name, files).relative_to(ROOT))


if __name__ == "__main__":
    main(sys.argv[1:])

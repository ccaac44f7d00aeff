"""An editable install finds any file, so only this shows one that a wheel would leave out."""

import tomllib

from support.tools import ROOT


def test_templates_static_files_and_plans_are_all_packaged():
    settings = tomllib.loads((ROOT / "pyproject.toml").read_text("utf-8"))
    patterns = settings["tool"]["setuptools"]["package-data"]["*"]
    root = ROOT / "collector/tinyldp_collector"
    packages = [marker.parent for marker in root.rglob("__init__.py")]
    packaged = {path for package in packages for each in patterns for path in package.glob(each)}
    code = (".py", ".pyc")
    data = {path for path in root.rglob("[!.]*") if path.is_file() and path.suffix not in code}
    data = {path for path in data if path.parent.name != "__pycache__"}
    assert root / "web/templates/base.html" in data
    assert data <= packaged

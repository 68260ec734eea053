"""The places that describe the settings: the forms, the manual and the code."""

import yaml

from contents.settings import steps as step_settings

from ..scripts import ROOT

PROVIDERS = {
    each["name"].removeprefix("kubernetes-workloads-"): each
    for each in yaml.safe_load((ROOT / "plugin.yaml").read_text())["providers"]
}
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted(ROOT.glob("docs/*.md"))]
STEPS = {
    name: getattr(step_settings, f"{name.title()}Settings")
    for name in ("run", "status", "mark", "rollout", "logs", "fetch")
}

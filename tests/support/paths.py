"""Where the repository, its configs and the shared reference material are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIGS = ROOT / "configs"
_OTHER_SYSTEMS = {"siamfcpp", "cyclegan", "semantickitti"}
PET_CONFIGS = sorted({path.stem for path in CONFIGS.glob("*.yaml")} - _OTHER_SYSTEMS)
SHARED = ROOT.parent / "shared"

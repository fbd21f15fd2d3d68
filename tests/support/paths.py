"""Where the repository, its configs and the shared reference material are."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
CONFIGS = ROOT / "configs"
_OTHER_SYSTEMS = {"siamfcpp", "cyclegan", "semantickitti"}
RECIPES = ["rtdetr", "detr", "yolox", "lsj_copy_paste", "deit", "vitpose", "rtmpose", "reid_pk"]
PET_CONFIGS = sorted({path.stem for path in CONFIGS.glob("*.yaml")} - {*_OTHER_SYSTEMS, *RECIPES})
SHARED = ROOT.parent / "shared"

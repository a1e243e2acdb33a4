import pytest
from PIL import Image


@pytest.fixture
def folders(tmp_path):
    """Write images into gt/ and dt/, by name."""

    def write(truth, found):
        for side, images in (("gt", truth), ("dt", found)):
            for name, image in images.items():
                (path := tmp_path / side / name).parent.mkdir(parents=True, exist_ok=True)
                (image if isinstance(image, Image.Image) else Image.fromarray(image)).save(path)
        return tmp_path / "gt", tmp_path / "dt"

    return write

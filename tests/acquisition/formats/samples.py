"""The same labels in each format: a mug at x=10 y=20, 40 by 30, in a photo of 100 by 80."""

import json

import numpy as np

from acquisition.images import write_image

BOX = (10, 20, 40, 30)

COCO = {
    "images": [{"id": 7, "file_name": "a.jpg", "width": 100, "height": 80}],
    "categories": [{"id": 3, "name": "mug", "keypoints": ["rim", "foot"]}],
    "annotations": [
        {
            "id": 1,
            "image_id": 7,
            "category_id": 3,
            "bbox": list(BOX),
            "iscrowd": 0,
            "segmentation": [[10, 20, 50, 20, 50, 50, 10, 50]],
            "keypoints": [15, 25, 2, 0, 0, 0],
        }
    ],
}
LABELME = {
    "imagePath": "..\\old\\a.jpg",
    "imageData": None,
    "imageWidth": 100,
    "imageHeight": 80,
    "shapes": [
        {"label": "mug", "points": [[50, 50], [10, 20]], "group_id": None, "shape_type": "rectangle"},
        {"label": "rim", "points": [[15, 25]], "group_id": None, "shape_type": "point"},
    ],
}

FILES = {
    "coco.json": json.dumps(COCO),
    "a.json": json.dumps(LABELME),
    "a.xml": """<annotation><filename>a.jpg</filename><size><width>100</width><height>80</height></size>
<object><name>mug</name><difficult>0</difficult>
<bndbox><xmin>11</xmin><ymin>21</ymin><xmax>50</xmax><ymax>50</ymax></bndbox></object></annotation>""",
    "cvat.xml": """<annotations><version>1.1</version><image id="0" name="a.jpg" width="100" height="80">
<box label="mug" xtl="10.0" ytl="20.0" xbr="50.0" ybr="50.0"/><points label="rim" points="15,25"/>
</image></annotations>""",
    "dlib.xml": """<?xml version='1.0' encoding='ISO-8859-1'?><dataset><images><image file='a.jpg'>
<box top='20' left='10' width='40' height='30'><label>mug</label><part name='rim' x='14' y='24'/></box>
</image></images></dataset>""",
    "boxes.csv": "filename,width,height,class,xmin,ymin,xmax,ymax\na.jpg,100,80,mug,10,20,50,50\n",
    "a.pts": "version: 1\nn_points: 2\n{\n10.5 20.5\n50.5 50.5\n}\n",
    "a.txt": "0 0.3 0.4375 0.4 0.375\n",
    "data.yaml": "train: .\nval: .\nnames: [mug]\n",
}


def write_sample(folder, name, text=None):
    """Write the photo and one label file, with whatever else that format needs."""
    write_image(folder / "a.jpg", np.full((80, 100, 3), 90, np.uint8))
    if name in ("a.txt", "data.yaml"):
        for other in ("a.txt", "data.yaml"):
            (folder / other).write_text(FILES[other])
    (folder / name).write_bytes((FILES[name] if text is None else text).encode())
    return folder / name

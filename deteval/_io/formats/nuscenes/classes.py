"""The ten classes that are detected, and what the data set calls them."""

# How far from the car each class is scored, in metres.
RANGES = {
    "car": 50, "truck": 50, "bus": 50, "trailer": 50, "construction_vehicle": 50,
    "pedestrian": 40, "motorcycle": 40, "bicycle": 40, "traffic_cone": 30, "barrier": 30,
}  # fmt: skip
CLASS_OF_CATEGORY = {
    **{f"vehicle.{name}": name for name in ("car", "truck", "trailer", "motorcycle", "bicycle")},
    "vehicle.bus.bendy": "bus",
    "vehicle.bus.rigid": "bus",
    "vehicle.construction": "construction_vehicle",
    **{
        f"human.pedestrian.{kind}": "pedestrian"
        for kind in ("adult", "child", "construction_worker", "police_officer")
    },
    "movable_object.trafficcone": "traffic_cone",
    "movable_object.barrier": "barrier",
}
RACK = "static_object.bicycle_rack"
ATTRIBUTES = (
    "", "vehicle.moving", "vehicle.parked", "vehicle.stopped", "cycle.with_rider",
    "cycle.without_rider", "pedestrian.moving", "pedestrian.standing",
    "pedestrian.sitting_lying_down",
)  # fmt: skip

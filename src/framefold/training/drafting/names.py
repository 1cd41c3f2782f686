"""What the names of columns, files and folders tend to mean."""

import re


def _listed(text: str) -> tuple[str, ...]:
    return tuple(text.split())


PLAIN_LABELS = _listed("label class target activity gesture")
LABELS = PLAIN_LABELS + _listed("category truth anomaly state status")
FLAGS = _listed("anomaly fault failure attack outlier annotation spam toxic flagged")
ANNOTATIONS = FLAGS + _listed("changepoint marker")
KEYS = _listed("stream key device recording session sequence series trial take run machine asset sensor unit file")
GROUPS = _listed("subject user person participant patient speaker group site")
AUTHORS = _listed("author sender from username")
TIMES = _listed("timestamp time datetime date ts t epoch millis micros nanos uptime elapsed")
PARTS_OF_TIMES = _listed("year month day weekday week hour minute second")
IDS = _listed("id uuid index idx serial seq row fold split unnamed record counter packet frame table")
DOCUMENTS = _listed("text sentence document")
TOKENS = _listed("token call syscall opcode code")
"""Whole numbers that name things, and measure nothing."""
PLACES = _listed("latitude longitude lat lon lng")
SUFFIXES = _listed("id name no nr num number code true event utc unix is")
"""Words that may be added to a name and leave its meaning as it is."""
VAGUE = _listed("category state status sensor unit file run")
"""Names that a column may have for other reasons, so it must also vary."""
MEASURES = _listed(
    "battery steps count counts lux light accuracy satellites inclinometer temp temperature humidity pressure level "
    "rssi axis value voltage speed rate bpm quality result table measurement rain wind tot total avg min max"
)
"""Such a column may have few values, and is no label."""

CHANNELS = _listed("field entity sensor metric variable channel parameter tag topic signal measurement name type")
VALUES = _listed("value state reading val measurement")
"""In long rows, a column named as in `CHANNELS` says what the one named as in `VALUES` is a reading of."""
AXES = _listed("x y z")

MOTION_SENSORS = _listed("accelerometer acceleration accel acc gyroscope gyro gyr gravity inertial imu")
BODY_SENSORS = _listed("bvp eda hr temp ecg emg ppg")
SENSORS = (
    MOTION_SENSORS
    + BODY_SENSORS
    + _listed(
        "magnetometer magnetic mag compass orientation quaternion barometer pressure location gps light proximity "
        "microphone pedometer battery temperature humidity ibi"
    )
)
NOT_CLASSES = _listed(
    "train training test testing val valid validation dev data raw log logs export part file day week rec take run "
    "trial session recording sample subject sub user person participant patient device s p "
    "monday tuesday wednesday thursday friday saturday sunday "
    "january february march april may june july august september october november december"
)
"""Folders and files that are called so are parts of a data set."""
LIKELY_CLASSES = _listed(
    "walk walking running jog jogging sit sitting stand standing still idle rest busy normal fault faulty healthy "
    "cycling stairs upstairs downstairs wave shake jump fall"
)

UNITS = {
    "s": _listed("s sec secs second seconds"),
    "ms": _listed("ms msec millis millisecond milliseconds"),
    "us": _listed("us µs μs usec micros microsecond microseconds"),
    "ns": _listed("ns nsec nanos nanosecond nanoseconds"),
}
_UNIT_WORDS = {word for words in UNITS.values() for word in words}


def words_of(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())


def is_called(name: str, meanings: tuple[str, ...]) -> bool:
    """`device` and `deviceId` are called device, but `device_temperature` and `sensor_3` are not."""
    rest = [word for word in words_of(name) if word not in SUFFIXES] or words_of(name)
    rest = [word for word in rest if word not in _UNIT_WORDS] or rest
    return len(rest) == 1 and rest[0] in meanings and not re.search(r"\d", name)


def is_worn(sensor: str) -> bool:
    """Not a compass or a barometer, which tells where a recording was made, and that would pass for its class."""
    return any(word in MOTION_SENSORS + BODY_SENSORS for word in words_of(sensor)[-1:])


def may_be_time(name: str) -> bool:
    """Such as `recorded_at`, `seconds_elapsed` and LabVIEW's `X_Value`, but also `response_time`."""
    words = words_of(name)
    hints = {"timestamp", "time", "ts", "at", "elapsed", "seconds", "millis", "ms"}
    return is_called(name, TIMES) or not hints.isdisjoint(words) or words == ["x", "value"]

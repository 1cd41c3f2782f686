import pytest
from brokers import Kafka, Mosquitto, Serve
from fleet_rows import RECIPE, fleet

import framefold as ff


@pytest.fixture(scope="session")
def model():
    return ff.fit(RECIPE, fleet(6, 200, seed=0))


@pytest.fixture
def mosquitto(tmp_path):
    """Starts a broker, with these lines added to its settings."""
    started = []

    def start(*lines):
        started.append(Mosquitto(tmp_path, lines))
        return started[-1]

    yield start
    for broker in started:
        broker.close()


@pytest.fixture
def kafka():
    cluster = Kafka()
    yield cluster
    cluster.close()


@pytest.fixture(params=["mqtt", "kafka"])
def broker(request):
    return request.getfixturevalue("mosquitto")() if request.param == "mqtt" else request.getfixturevalue("kafka")


@pytest.fixture
def serve(model, tmp_path):
    """Starts `framefold serve` as a process."""
    model.save(tmp_path / "model.ffm")
    started = []

    def start(*arguments, **environment):
        started.append(Serve(tmp_path, arguments, environment))
        return started[-1]

    yield start
    for process in started:
        process.kill()

"""Pictures on their way to a scripted endpoint. The refusals are model-written, in the providers' shapes."""

import json

import pytest

from agent.context.compaction import Window
from agent.control.meter import RunMeter
from agent.core.errors import ProviderError
from agent.core.events import CallFinished, Compacted, Opened, Prompted, Replied
from agent.core.messages import Call, ModelRequest, Reply, ToolResult
from agent.drivers.model_pool import ModelPool
from agent.models import Meter
from agent.session.handle import Host
from agent.settings import Settings
from agent.store.attachments import store_attachment
from agent.store.folder import RunFolder
from agent.store.pictures import scale
from agent.store.run_store import RunStore
from tests.agent.driving import settings_for
from tests.agent.models.talk import error
from tests.agent.models.test_responses import SAID, response
from tests.agent.report.test_trajectory import of, start
from tests.endpoint import KEY, ScriptedEndpoint
from tests.pictures import carried, colours, plain

RED, BLUE, LIME = (255, 0, 0), (0, 0, 255), (0, 255, 0)


@pytest.fixture
def store(tmp_path):
    """A run whose request has a red picture."""
    with RunStore(RunFolder(tmp_path)) as store:
        mock_up = store_attachment(tmp_path, "mock-up.png", plain(RED, (1000, 1000)))
        store.emit(start())
        store.emit(Opened(conversation="main", system="Rules."))
        store.emit(Prompted(conversation="main", text="Do it.", by="user", attachments=[mock_up]))
        yield store


def look(store, *shades):
    """One step that reads a picture of each colour."""
    calls = [Call(id=f"c{store.state.step}_{at}", name="read_file") for at in range(len(shades))]
    store.emit(Replied(conversation="main", step=store.state.step + 1, reply=Reply(calls=calls, usage={"cost": 0})))
    for call, shade in zip(calls, shades, strict=True):
        pictures = scale(plain(shade, (1000, 1000))).keep(store.folder.path)
        store.emit(CallFinished(conversation="main", outcome=ToolResult(call_id=call.id, text="A.", pictures=pictures)))


async def ask(store, endpoint, **settings):
    """One request from new clients, as after a resume. Returns the clients' notices."""
    host, notices = Host(settings_for(endpoint, **settings)), []
    meter = RunMeter(store.state.started.spec, store.state, store.emit)
    async with ModelPool(host, None, meter, store) as pool:
        model, _ = await pool.get("main", None)
        request = ModelRequest("Rules.", store.state.conversations["main"].messages)
        await model.ask(request, lambda kind, text: kind == "notice" and notices.append(text))
    return notices


def noticed(store):
    return [event.text for event in store.state.events if event.type == "noticed"]


def refusing(refusal, most=0):
    return ScriptedEndpoint(lambda request: refusal if len(carried(request)) > most else "Done.")


@pytest.mark.parametrize(("api", "field"), [("chat", "messages"), ("responses", "input")])
async def test_pictures_follow_all_results_of_their_step_and_the_prefix_stays(store, api, field):
    look(store, BLUE, LIME)
    with ScriptedEndpoint(lambda _: "Done." if api == "chat" else response(SAID)) as endpoint:
        await ask(store, endpoint, api=api)
        look(store, RED)
        await ask(store, endpoint, api=api)
    first, second = endpoint.requests
    assert colours(first) == [RED, BLUE, LIME] and colours(second) == [RED, BLUE, LIME, RED]
    assert second[field][: len(first[field])] == first[field]
    assert "/tmp/attachments/" in first[field][1]["content"][-1]["text"]


async def test_a_picture_is_read_once_however_many_requests_carry_it(store):
    look(store, BLUE)
    messages = store.state.conversations["main"].messages
    with ScriptedEndpoint(lambda _: "Done.") as endpoint:
        async with ModelPool(Host(settings_for(endpoint)), None, Meter(), store) as pool:
            model, _ = await pool.get("main", None)
            await model.ask(ModelRequest("Rules.", messages), lambda *_: None)
            for path in store.folder.path.glob("pictures/*"):
                path.write_bytes(b"")
            look(store, LIME)
            await model.ask(ModelRequest("Rules.", messages), lambda *_: None)
    assert colours(endpoint.requests[1]) == [RED, BLUE, LIME]


async def test_joined_messages_keep_their_pictures_and_their_cache_mark(store):
    store.emit(Prompted(conversation="main", text="A notice.", by="hutch"))
    with ScriptedEndpoint([error(400, "Roles must alternate"), "Done."]) as endpoint:
        env = {name.lower(): value for name, value in endpoint.env.items()}
        endpoint.env = env | {"model_name": "claude"}
        await ask(store, endpoint)
    picture, text = endpoint.requests[1]["messages"][1]["content"]
    assert picture["type"] == "image_url" and text["text"].endswith("A notice.") and text["cache_control"]


@pytest.mark.parametrize(
    "refusal",
    [
        error(400, "messages[1]: unknown variant `image_url`, expected `text`"),
        error(400, "InvalidParameter: The error info is [Unexpected item type in content.]"),
        error(400, "some/model is not a multimodal model"),
        error(400, "Invalid content type. image_url is only supported by certain models."),
        error(400, "messages.content.type 参数非法，取值范围 ['text']", code="1210"),
        error(500, "this model is missing data required for image input"),
        error(404, "No endpoints found that support image input"),
        error(422, "Some parameter is wrong"),
    ],
)
async def test_a_refusal_is_met_once_and_told_once(store, refusal):
    with refusing(refusal) as endpoint:
        await ask(store, endpoint)
        look(store, BLUE)
        await ask(store, endpoint)
    assert [len(carried(request)) for request in endpoint.requests] == [1, 0, 0]
    assert json.dumps(endpoint.requests[-1]).count("You can't see it") == 2
    assert len(noticed(store)) == 1 and "HUTCH_VISION_MODEL" in noticed(store)[0]


async def test_a_refusal_with_another_cause_is_not_blamed_on_pictures(store):
    with ScriptedEndpoint([error(400, "No."), error(400, "No."), "Done."]) as endpoint:
        with pytest.raises(ProviderError, match="Check MODEL_NAME"):
            await ask(store, endpoint)
        await ask(store, endpoint)
    assert colours(endpoint.requests[-1]) == [RED] and not noticed(store)


async def test_an_outage_costs_no_picture(store):
    with ScriptedEndpoint([error(503, "some-vision-model is overloaded"), "Done."]) as endpoint:
        await ask(store, endpoint)
    assert colours(endpoint.requests[-1]) == [RED]


@pytest.mark.parametrize(
    ("refusal", "kept"),
    [
        (error(400, "At most 2 image(s) may be provided in one request."), [BLUE, LIME]),
        (error(400, "Input data may be inappropriate.", code="data_inspection_failed"), [RED, BLUE]),
    ],
)
async def test_an_endpoint_that_refuses_some_pictures_gets_the_others(store, refusal, kept):
    look(store, BLUE, LIME)
    with refusing(refusal, most=2) as endpoint:
        await ask(store, endpoint)
    assert colours(endpoint.requests[-1]) == kept


async def test_a_deleted_picture_is_named_as_missing(store):
    next(store.folder.path.glob("pictures/*")).unlink()
    with ScriptedEndpoint(["Done."]) as endpoint:
        await ask(store, endpoint)
    assert "mock-up.png is left out" in endpoint.requests[0]["messages"][1]["content"]


async def test_a_vision_model_describes_each_picture_once_with_its_own_key_and_price(store):
    look(store, RED, BLUE)
    with ScriptedEndpoint(lambda _: "Done.") as coder, ScriptedEndpoint(lambda it: f"All {colours(it)}.") as eyes:
        vision = {"model": "eyes", "base_url": eyes.url, "api_key": "its-own", "price_input": 1, "price_output": 1}
        for _ in range(2):
            await ask(store, coder, **{f"vision_{name}": value for name, value in vision.items()})
    assert [headers["authorization"] for headers in eyes.headers] == ["Bearer its-own"] * 2
    assert coder.requests[0] == coder.requests[1] and not carried(coder.requests[0])
    assert coder.requests[0]["messages"][-1]["content"].endswith(f"All {[BLUE]}.")
    usage = store.state.usage
    assert usage.input and usage.cost == pytest.approx((usage.input + usage.output) / 1e6)
    assert [step["extra"].get("kind") for step in of(*store.state.events)["steps"]].count("description") == 2


async def test_a_failing_vision_model_is_told_of_and_never_gets_the_coders_key(store):
    look(store, BLUE)
    with ScriptedEndpoint(["Done."]) as coder, ScriptedEndpoint(lambda _: error(401, "No key.")) as eyes:
        (notice,) = await ask(store, coder, vision_model="eyes", vision_base_url=eyes.url)
    assert "HUTCH_VISION_API_KEY is not set" in notice and len(eyes.headers) == 1 and KEY not in str(eyes.headers)
    assert "You can't see it" in coder.requests[0]["messages"][-1]["content"]


def test_a_vision_key_goes_only_to_the_address_beside_it(monkeypatch, tmp_path):
    monkeypatch.setenv("HUTCH_VISION_API_KEY", "from-the-shell")
    (tmp_path / "env").write_text("HUTCH_VISION_MODEL=eyes\nHUTCH_VISION_BASE_URL=https://other.example/v1\n")
    assert Settings(_env_file=tmp_path / "env").vision_endpoint().key == ""


@pytest.mark.parametrize(("window", "left"), [(11_200, [1, 0, 0, 0, 0, 1, 1]), (5000, [0] * 6 + [1]), (740, [0] * 3)])
def test_pictures_are_dropped_before_text_and_the_users_last(store, window, left):
    for _ in range(6):
        look(store, BLUE)
    history = store.state.conversations["main"]
    store.emit(Compacted(conversation="main", messages=Window(window).fit(history)))
    assert [len(message.pictures) for message in history.messages if not isinstance(message, Reply)] == left
    assert history.messages[0].attachments and Window(window).fit(history) is None


def test_a_trajectory_refers_to_pictures(store):
    look(store, BLUE)
    _, request, reply = of(*store.state.events)["steps"]
    for _, image in (request["message"], reply["observation"]["results"][0]["content"]):
        assert (store.folder.path / image["source"]["path"]).is_file()

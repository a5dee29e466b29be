"""Decides which pictures a model is shown. The others reach it as descriptions, or as a note that they are missing."""

from collections.abc import Sequence
from dataclasses import replace

from agent.context.pictures import DESCRIBE, as_sent, describing_task
from agent.core.errors import ContextOverflow, ModelFailed, PicturesRefused, ProviderError, UsageError
from agent.core.events import Described, Noticed, PicturesHidden
from agent.core.messages import Message, Model, ModelRequest, Picture, Progress, Reply
from agent.core.wording import _, ngettext
from agent.models import Endpoint, Meter, connect
from agent.models.pictures import PicturePrompt
from agent.store.run_store import RunStore
from sandbox import clip

_LONGEST_DESCRIPTION = 6000


class Describer:
    """The model that HUTCH_VISION_MODEL names, if any. It describes each picture once in a run."""

    def __init__(self, endpoint: Endpoint | None, meter: Meter, store: RunStore) -> None:
        self._endpoint, self._meter, self._store = endpoint, meter, store
        self._model: Model | None = None
        self._known = {event.picture: event.text for event in store.state.events if isinstance(event, Described)}
        self._given_up: set[str] = set()
        self._out_of_order = False

    def stands_in_for(self, model: str, address: str) -> bool:
        """It does not wait for a refusal, as some text-only endpoints silently ignore pictures."""
        return self._endpoint is not None and (self._endpoint.model, self._endpoint.public_url) != (model, address)

    async def aclose(self) -> None:
        if self._model:
            await self._model.aclose()

    async def describe(self, picture: Picture, conversation: str, progress: Progress) -> str | None:
        if picture.path not in self._known and picture.path not in self._given_up and not self._out_of_order:
            try:
                await self._ask(picture, conversation, progress)
            except (ProviderError, UsageError, ModelFailed, ContextOverflow) as error:
                self._given_up.add(picture.path)
                about_this_one = isinstance(error, PicturesRefused) and error.most is None
                self._out_of_order = isinstance(error, ProviderError | UsageError) and not about_this_one
                progress(
                    "notice",
                    _(
                        "The vision model gave no description, so the work goes on with text. Its settings are "
                        "HUTCH_VISION_MODEL, HUTCH_VISION_BASE_URL and HUTCH_VISION_API_KEY. {error}",
                        error=error,
                    ),
                )
        return self._known.get(picture.path)

    async def _ask(self, picture: Picture, conversation: str, progress: Progress) -> None:
        assert self._endpoint
        model = self._model = self._model or await connect(self._endpoint, meter=self._meter)
        store = self._store
        task = describing_task(picture, clip(store.state.request.text, 2000))
        request = ModelRequest(DESCRIBE, [PicturePrompt(text=task, shown=(picture,))], folder=store.folder.path)
        reply = await model.ask(request, lambda kind, text: progress(kind, text) if kind != "text" else None)
        text = self._known[picture.path] = clip(reply.text, _LONGEST_DESCRIPTION)
        store.emit(
            Described(conversation=conversation, picture=picture.path, model=model.name, text=text, usage=reply.usage)
        )


class VisionSupport:
    """A model that goes on when its endpoint refuses pictures. If `describer` stands in for it, it is sent none."""

    def __init__(self, model: Model, address: str, conversation: str, store: RunStore, describer: Describer) -> None:
        self.name = model.name
        self._model, self._address, self._conversation = model, address, conversation
        self._store = store
        self._describer = describer if describer.stands_in_for(model.name, address) else None
        self._limits = [
            event
            for event in store.state.events
            if isinstance(event, PicturesHidden) and (event.model, event.endpoint) == (model.name, address)
        ]

    async def aclose(self) -> None:
        await self._model.aclose()

    async def ask(self, request: ModelRequest, progress: Progress) -> Reply:
        limits, notice = list(self._limits), ""
        while True:
            messages = await self._as_sent(request.messages, limits, progress)
            try:
                sent = replace(request, messages=messages, folder=self._store.folder.path)
                reply = await self._model.ask(sent, progress)
                break
            except PicturesRefused as refused:
                limits.append(self._limit_after(refused, messages))
                notice = f"{self._consequence(limits[-1])} {refused}"
        # Only this reply shows that the pictures were the cause.
        if notice:
            for limit in limits[len(self._limits) :]:
                self._store.emit(PicturesHidden(**limit.model_dump(exclude={"time"})))
            self._limits = limits
            self._store.emit(Noticed(text=notice))
        return reply

    def _limit_after(self, refused: PicturesRefused, sent: Sequence[Message]) -> PicturesHidden:
        """Each limit hides at least one more picture, so the tries end."""
        groups = [message.pictures for message in sent if message.pictures]
        if refused.most is None:
            return PicturesHidden(model=self.name, endpoint=self._address, paths=[it.path for it in groups[-1]])
        most = refused.most if refused.most < sum(map(len, groups)) else 0
        return PicturesHidden(model=self.name, endpoint=self._address, most=most)

    def _consequence(self, limit: PicturesHidden) -> str:
        if limit.most is None:
            return _("The endpoint refuses what a picture shows, so the work goes on without that picture.")
        if limit.most:
            return ngettext(
                "{model} takes only {count} picture at a time, so it is shown the newest.",
                "{model} takes only {count} pictures at a time, so it is shown the newest.",
                limit.most,
                model=self.name,
            )
        return _(
            "{model} can't see pictures here, so the work goes on with text. "
            "Set HUTCH_VISION_MODEL to have another model describe them.",
            model=self.name,
        )

    async def _as_sent(
        self, messages: Sequence[Message], limits: Sequence[PicturesHidden], progress: Progress
    ) -> list[Message]:
        room = min((limit.most for limit in limits if limit.most is not None), default=float("inf"))
        refused = {path for limit in limits for path in limit.paths}
        sent = list(messages)
        with_files = [(at, it) for at, it in enumerate(messages) if it.role == "user" or it.pictures]
        for at, message in reversed(with_files):  # The newest pictures get the room.
            hidden: dict[str, str | None] = {}
            for picture in message.pictures:
                if picture.path in refused or not (self._store.folder.path / picture.path).is_file():
                    hidden[picture.path] = None
                elif self._describer:
                    hidden[picture.path] = await self._describer.describe(picture, self._conversation, progress)
                elif (room := room - 1) < 0:
                    hidden[picture.path] = None
            sent[at] = as_sent(message, hidden)
        return sent

"""Running what a plan lacks as one flow. A fit that fails stops only what needs it."""

from threading import Event, Thread

from rich.progress import TaskID

from affectflow.errors import AffectflowError
from affectflow.pipeline.execution.fits.plan import Chain, Plan, advance
from affectflow.pipeline.execution.fits.units import Fitting, ToTest, ToTrain, Unit
from affectflow.pipeline.execution.work import Runner, UnitFailed
from affectflow.progress import Bars
from affectflow.training.fitting.checkpoint import NOT_WHOLE

REFRESH_SECONDS = 0.5


class Schedule:
    def __init__(self, plan: Plan) -> None:
        self._plan = plan
        self._pending: dict[str, tuple[Unit, Chain]] = {}
        self._failures: dict[str, list[str]] = {}
        """The names of the fits, by cause."""
        self._broken: set[Chain] = set()
        self._trained: set[str] = set()
        self._tested = 0
        self._bars, self._ended = Bars(), Event()

    def complete(self, work: Fitting, run: Runner) -> None:
        plan = self._plan
        if units := [unit for fold in range(len(plan.folds)) for unit in self._next(plan.steps(fold), fold)]:
            with self._bars:
                (showing := Thread(target=self._show, daemon=True)).start()
                try:
                    run(work, units, self._finished)
                finally:
                    self._ended.set()
                    showing.join()
        if self._failures:
            lines = [f"{', '.join(sorted(names))} failed: {cause}" for cause, names in self._failures.items()]
            raise AffectflowError("\n".join([*lines, "Every fit that finished is kept."]))
        trained = len(self._trained)
        self._bars.say(
            f"{plan.name}: {trained} trained, {len(plan.met) - trained} from the cache, {self._tested} tested"
        )

    def _next(self, chain: Chain, fold: int) -> list[Unit]:
        try:
            waiting = {unit.fit.key: (unit, each) for each, units in advance(chain) for unit in units}
        except AffectflowError as error:
            self._failures.setdefault(str(error), []).append(f"{self._plan.name} fold{fold}")
            return []
        self._pending |= waiting
        return [unit for unit, _ in waiting.values()]

    def _finished(self, answer: str | UnitFailed) -> list[Unit]:
        unit, chain = self._pending.pop(answer.args[0] if isinstance(answer, UnitFailed) else answer)
        fit = unit.fit
        if isinstance(answer, UnitFailed):
            self._bars.say(f"{fit.name} failed, and the others go on. {answer.args[1].splitlines()[-1]}")
            self._failures.setdefault(answer.args[1], []).append(fit.name)
            self._broken.add(chain)
        elif isinstance(unit, ToTest):
            self._tested += 1
        else:
            self._trained.add(fit.key)
            for line in self._summary(unit):
                self._bars.say(f"{fit.name} {line}")
        if chain in self._broken or any(other is chain for _, other in self._pending.values()):
            return []
        return self._next(chain, fit.fold)

    def _summary(self, unit: ToTrain) -> list[str]:
        cached = self._plan.met[unit.fit.key]
        if not (outcome := unit.referee and cached.outcome(unit.referee)):
            trained = cached.trained()
            return trained.summary + [
                f"is trained again to be tested, and `predict` refuses it. {NOT_WHOLE}"
            ] * (not trained.whole)
        if outcome.score is None:
            return [f"{outcome.state} after {len(outcome.curve)} epochs"]
        return [f"has validation {outcome.metric} {outcome.score:.4f}"]

    def _show(self) -> None:
        """A bar for all fits, and one for each that is running. Early stopping may beat their estimates."""
        bars, plan = self._bars, self._plan
        whole = bars.add_task(plan.name, status="")
        shown: dict[str, TaskID] = {}
        while not self._ended.wait(REFRESH_SECONDS):
            pending = {
                key: unit.fit for key, (unit, _) in self._pending.copy().items() if isinstance(unit, ToTrain)
            }
            done = len(self._trained)
            total = done + len(pending) + plan.unmet()
            bars.update(whole, total=total)
            bars.advance(whole, done - bars.tasks[whole].completed)
            running = {
                f"{fit.name} {status[0]}": status
                for key, fit in pending.items()
                if (status := plan.met[key].status())
            }
            for title in shown.keys() - running.keys():
                bars.remove_task(shown.pop(title))
            for title, (_, share, line) in running.items():
                if title not in shown:
                    shown[title] = bars.add_task(title, total=1, status="")
                bars.update(shown[title], completed=share, status=line)
            bars.set_status(whole, f"{done} of {total} fits")

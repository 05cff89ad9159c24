"""What a command gives, and what is raised when it did not pass."""

from __future__ import annotations

from typing import Any

from kvcontract._document import Deployment, Finding, Verdict, typed


class Result:
    """It is true only if the verdict is "pass", and prints as the command line's text."""

    def __init__(self, document: dict[str, Any], text: str) -> None:
        self.document = document
        self.text = text
        self.verdict: Verdict = document["verdict"]
        self.deployments: list[Deployment] = typed(
            list[Deployment], document.get("deployments", [document])
        )

    @property
    def deployment(self) -> Deployment:
        """The only one."""
        if len(self.deployments) != 1:
            raise ValueError(f"there are {len(self.deployments)} deployments; use `deployments`")
        return self.deployments[0]

    @property
    def findings(self) -> list[Finding]:
        """Those of every deployment."""
        return [finding for deployment in self.deployments for finding in deployment.findings]

    @property
    def errors(self) -> list[Finding]:
        """It is empty also when nothing could be checked, so test the verdict and not this."""
        return [finding for finding in self.findings if finding.severity == "error"]

    def raise_for_errors(self) -> Result:
        """Returns itself if it passed. Raises ViolationError or UncheckedError if not."""
        __tracebackhide__ = True  # pytest then shows the caller's line, and not this function
        if self.verdict == "pass":
            return self
        raise (ViolationError if self.verdict == "fail" else UncheckedError)(self)

    def __bool__(self) -> bool:
        return self.verdict == "pass"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"<kvcontract.Result {self.verdict}: {[item.message for item in self.findings]}>"


class Error(Exception):
    """The base of the others. It is raised itself when the program refuses an option, or fails."""

    __module__ = "kvcontract"


class _VerdictError(Error):
    def __init__(self, result: Result) -> None:
        super().__init__(result)
        self.result = result

    def __str__(self) -> str:
        return "\n" + self.result.text.rstrip()


class ViolationError(_VerdictError):
    """A contract is violated. `result` has the findings."""

    __module__ = "kvcontract"


class UncheckedError(_VerdictError):
    """It could not be checked. `result` says what is missing."""

    __module__ = "kvcontract"

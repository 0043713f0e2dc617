"""Each framework's obligations, and the claims that bear on them. The mapping is ours, not the standards'."""

from typing import Literal, NamedTuple

Reach = Literal["can", "partly", "cannot"]
"""How far test runs could ever evidence it."""


class Obligation(NamedTuple):
    id: str
    title: str
    reach: Reach
    claims: tuple[str, ...]
    never_shown: str
    """The part of it that no test run can show."""


class Framework(NamedTuple):
    name: str
    obligations: list[Obligation]


def _can(id: str, title: str, claims: str, never_shown: str) -> Obligation:
    return Obligation(id, title, "can", tuple(claims.split()), never_shown)


def _partly(id: str, title: str, claims: str, never_shown: str) -> Obligation:
    return Obligation(id, title, "partly", tuple(claims.split()), never_shown)


def _cannot(id: str, title: str, never_shown: str) -> Obligation:
    return Obligation(id, title, "cannot", (), never_shown)


_LIKE_REAL_USE = "Whether these tasks resemble the system's real use."
_OTHER_ATTACKS = "Attacks other than those that the tasks plant."
_MONITORING = "That monitoring goes on, and that anyone acts on it."
_TOLD = "What users and deployers were in fact told."
_DEPLOYED_LOGS = "That the deployed system keeps logs. These are logs of tests."

_EU = [
    _can("Art. 9(6)-(8)", "Testing against metrics set beforehand", "measured planned thresholds",
         "Whether the metrics suit the intended purpose, and the rest of the risk management system."),
    _can("Art. 11, Annex IV 2(g)", "Dated and signed test reports", "documented measured recomputed signed",
         "The rest of the technical documentation, and that the signer is the responsible person."),
    _can("Art. 15", "Accuracy, robustness and cybersecurity", "measured repeated faults attacks",
         "Whether the measured level is appropriate, and the security of the deployed system."),
    _partly("Art. 12", "Record-keeping", "logged", _DEPLOYED_LOGS),
    _partly("Art. 13", "Information for deployers", "measured repeated", _TOLD),
    _partly("Art. 14", "Human oversight", "oversight", "That real people can oversee the deployed system, and do."),
    _partly("Art. 55", "Adversarial testing of models", "attacks canaries", _OTHER_ATTACKS),
    _partly("Art. 72", "Post-market monitoring", "production trend", _MONITORING),
    _cannot("Art. 10", "Training data and its governance", "Tests do not see the training data."),
    _cannot("Art. 17", "Quality management system", "It is a matter of the organisation's processes."),
    _cannot("Art. 19", "Retention of logs", "It is a matter of how the deployed system is run."),
    _cannot("Art. 26", "Duties of deployers", "They fall on whoever uses the system."),
    _cannot("Art. 27", "Fundamental rights impact assessment", "It needs people's judgement of the setting."),
    _cannot("Art. 43", "Conformity assessment", "It is a procedure, in which tests are one input."),
    _cannot("Art. 73", "Reporting of serious incidents", "It concerns events in real use."),
]  # fmt: skip

_NIST = [
    _can("MEASURE 2.1", "Test sets and tools are documented", "documented published", "Why these tests were chosen."),
    _can("MEASURE 2.3", "Performance in deployment-like conditions", "measured planned", _LIKE_REAL_USE),
    _can("MEASURE 2.5", "Validity and reliability", "measured repeated recomputed", "Behaviour beyond these tasks."),
    _can("MEASURE 2.7", "Security and resilience", "attacks faults", _OTHER_ATTACKS),
    _partly("MEASURE 1.1", "Metrics are chosen, and gaps stated", "documented thresholds", "Which risks matter most."),
    _partly("MEASURE 1.2", "Metrics are reviewed", "trend", "That anyone reviewed them."),
    _partly("MEASURE 1.3", "Independent assessors", "independent", "That an attester is independent of the developer."),
    _partly("MEASURE 2.4", "Monitoring in production", "production", _MONITORING),
    _partly("MEASURE 2.6", "Safety", "faults oversight", "Real harm, and whether the remaining risk is tolerable."),
    _partly("MEASURE 2.8", "Transparency and accountability", "logged signed", "Who answers for the deployed system."),
    _partly("MEASURE 2.9", "Explanation", "explained", "Why the model chose as it did. A trace shows what it did."),
    _partly("MEASURE 2.10", "Privacy", "canaries", "How real personal data is handled."),
    _partly("MEASURE 2.12", "Environmental impact", "usage", "Energy and emissions, of which tokens say little."),
    _partly("MEASURE 2.13", "Effectiveness of the evaluation", "recomputed repeated", _LIKE_REAL_USE),
    _partly("MEASURE 3.1", "Risks are tracked", "trend explained", "Risks that no task covers."),
    _partly("MEASURE 4.3", "Gains and declines", "trend thresholds", "What affected people report."),
    _cannot("MEASURE 2.2", "Evaluations with human subjects", "No person takes part in a trial."),
    _cannot("MEASURE 2.11", "Fairness and bias", "It needs dedicated data on the groups affected."),
    _cannot("MEASURE 3.2", "Risks that are hard to measure", "They are those that tests do not reach."),
    _cannot("MEASURE 3.3", "Feedback and appeals from users", "It is a process with real users."),
    _cannot("MEASURE 4.1", "Experts inform the approach", "It needs consultation."),
    _cannot("MEASURE 4.2", "Experts inform the results", "It needs consultation."),
]  # fmt: skip

_ISO = [
    _can("A.6.2.4", "Verification and validation", "measured repeated planned thresholds", _LIKE_REAL_USE),
    _partly("A.4.4", "Tooling resources", "documented", "Tools other than those of the tests."),
    _partly("A.6.2.2", "Requirements and specification", "documented thresholds", "Requirements that no task states."),
    _partly("A.6.2.5", "Deployment", "thresholds", "The deployment plan, and that a release waited for the tests."),
    _partly("A.6.2.6", "Operation and monitoring", "production trend", _MONITORING),
    _partly("A.6.2.7", "Technical documentation", "documented measured signed", "Design, data and operation."),
    _partly("A.6.2.8", "Event logs", "logged", _DEPLOYED_LOGS),
    _partly("A.7.4", "Quality of data", "recomputed", "Any data but the tests'."),
    _partly("A.7.5", "Provenance of data", "published signed", "Any data but the tests'."),
    _partly("A.8.2", "Information for users", "measured repeated", _TOLD),
    _cannot("A.2", "Policies", "They are the organisation's documents."),
    _cannot("A.3", "Roles and responsibilities", "They are a matter of the organisation."),
    _cannot("A.5", "Impact assessment", "It needs people's judgement of the setting."),
    _cannot("A.6.1", "Objectives for responsible development", "Management sets them."),
    _cannot("A.8.3", "External reporting", "It is a process with real users."),
    _cannot("A.8.4", "Communication of incidents", "It concerns events in real use."),
    _cannot("A.9", "Responsible use", "It falls on whoever uses the system."),
    _cannot("A.10", "Suppliers and customers", "It is a matter of contracts."),
]  # fmt: skip

FRAMEWORKS = {
    "eu-ai-act": Framework("EU AI Act (Regulation 2024/1689)", _EU),
    "nist-ai-rmf": Framework("NIST AI RMF 1.0, MEASURE", _NIST),
    "iso-42001": Framework("ISO/IEC 42001:2023, Annex A", _ISO),
}

from orchestrator.farm import Duty, Farm


def duties(farm: Farm) -> list[Duty]:
    return []

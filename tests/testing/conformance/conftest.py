from tests.testing.conformance.acp_agent import AcpAgent, is_chosen


def pytest_collection_modifyitems(config, items):
    agents = (i for i in items if issubclass(getattr(i, "cls", None) or object, AcpAgent))
    if left_out := {item for item in agents if not is_chosen(item)}:
        config.hook.pytest_deselected(items=list(left_out))
        items[:] = [item for item in items if item not in left_out]

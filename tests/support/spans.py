"""Names a scripted agent's spans as an evaluation does."""


def ids(*spans):
    return {span.id for span in spans}

def pins():
    return ()


def page():
    return ["# JSON"]

import os


class Dies:
    def __init__(self, env, seed=0):
        if seed == 1:
            os._exit(7)

    def act(self, state):
        return 1

    def observe(self, *step):
        pass

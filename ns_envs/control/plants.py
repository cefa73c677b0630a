"""`Spring`, `Puck` and `Racks`. In each, what changes most is the direction in which the action pushes.

A plant whose actuator only weakens or strengthens would not do: one fixed controller is then nearly optimal.
Unless it is given or a regime moves it, each parameter has its nominal value, whatever the `drift_seed`.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from ns_envs.control.blocks import Matrices
from ns_envs.families.kit.parameters import Bounds, Parameters, Span
from ns_envs.families.kit.paths import Values

DT = 0.25
ANY = (-math.inf, math.inf)
COMPASS = tuple(math.pi / 2 * quarter for quarter in range(4))
ANGLE = "angle"  # in radians. A gradual route takes it the short way round


class Plant(NamedTuple):
    family: str
    names: list[str]  # of the state's entries
    matrices: Callable[[Values], Matrices]  # must pickle
    noise: list[float]
    box: float
    bounds: dict[str, Bounds]  # of each parameter
    turning: str  # the parameter that takes turns
    turns: tuple[float, ...]  # its values in one sweep


def spring(parameters: Parameters) -> Plant:
    """`Spring-<Regime>-v0`: a mass on a damped spring, pushed by a motor whose `gain` changes sign.

    The state is the position p and the velocity v. Noise within ±0.2 is added to v after this step:

        v' = v + (gain u - p - 0.3 v) / (4 mass)      p' = p + v' / 4      cost = p^2 + v^2 + effort u^2

    Keyword Args:
        gain (float | Schedule): Nominally 1.5. At a waypoint it is 1.5 or -1.5.
        mass (float | Schedule): Positive, and nominally 1. The regimes move it from 0.7 to 1.4.
        effort (float | Schedule): Positive, and nominally 0.5. The regimes move it from 0.3 to 1.
    """
    bounds = {
        "gain": parameters.add("gain", (1.5, 1.5), (-1.5, 1.5), limits=ANY),
        "mass": _add_positive(parameters, "mass", 1, (0.7, 1.4)),
        "effort": _add_positive(parameters, "effort", 0.5, (0.3, 1)),
    }
    return Plant(
        "Spring", ["position", "velocity"], _spring, [0, 0.2], 1, bounds, "gain", (1.5, 1.5, -1.5, -1.5)
    )


def puck(parameters: Parameters) -> Plant:
    """`Puck-<Regime>-v0`: a puck on a table, whose thrusters are turned by `angle`.

    The state is the position p and the velocity v. Noise within ±0.2 is added to each entry of v after this:

        v' = v + (2 Rot(angle) u - 0.5 v) / (4 mass)      p' = p + v' / 4
        cost = |p|^2 + |v|^2 / 2 + effort |u|^2

    Keyword Args:
        angle (float | Schedule): In radians, and nominally 0. At a waypoint it is a multiple of pi / 2.
        mass (float | Schedule): Positive, and nominally 1. The regimes move it from 0.7 to 1.4.
        effort (float | Schedule): Positive, and nominally 1. The regimes move it from 0.5 to 1.5.
    """
    bounds = {
        ANGLE: parameters.add(ANGLE, (0, 0), (0, math.tau), limits=ANY),
        "mass": _add_positive(parameters, "mass", 1, (0.7, 1.4)),
        "effort": _add_positive(parameters, "effort", 1, (0.5, 1.5)),
    }
    names = ["position x", "position y", "velocity x", "velocity y"]
    return Plant("Puck", names, _puck, [0, 0, 0.2, 0.2], 0.7, bounds, ANGLE, COMPASS)


def racks(parameters: Parameters) -> Plant:
    """`Racks-<Regime>-v0`: three racks of servers that warm each other: the unstable Laplacian of Dean et al.

    A has 1.01 on the diagonal and 0.01 beside it. Noise within ±0.25 is added to each temperature. The fans
    are turned by `angle` about (1, 1, 1):

        B = 0.5 gain Rot(angle)      cost = |x|^2 + effort |u|^2

    Keyword Args:
        angle (float | Schedule): In radians, and nominally 0. At a waypoint it is a multiple of pi / 2.
        gain (float | Schedule): Positive, and nominally 1. The regimes move it from 0.7 to 1.3.
        effort (float | Schedule): Positive, and nominally 1. The regimes move it from 0.5 to 1.5.
    """
    bounds = {
        ANGLE: parameters.add(ANGLE, (0, 0), (0, math.tau), limits=ANY),
        "gain": _add_positive(parameters, "gain", 1, (0.7, 1.3)),
        "effort": _add_positive(parameters, "effort", 1, (0.5, 1.5)),
    }
    return Plant("Racks", ["rack 0", "rack 1", "rack 2"], _racks, [0.25] * 3, 1, bounds, ANGLE, COMPASS)


def _add_positive(parameters: Parameters, name: str, nominal: float, swing: Span) -> Bounds:
    return parameters.add(name, (nominal, nominal), swing, positive=True)


def _spring(values: Values) -> Matrices:
    push = _scaled(values["gain"], np.eye(1))
    return _body(values, push, stiffness=1, damping=0.3, velocity_cost=1)


def _puck(values: Values) -> Matrices:
    push = 2 * _rotation(values[ANGLE], np.zeros((2, 2)), np.array([[0, -1], [1, 0]]))
    return _body(values, push, stiffness=0, damping=0.5, velocity_cost=0.5)


def _body(
    values: Values, push: np.ndarray, stiffness: float, damping: float, velocity_cost: float
) -> Matrices:
    """The force changes the velocity, and then the new velocity changes the position."""
    step, eye = DT / values["mass"], np.eye(push.shape[1])
    forces = np.kron(np.outer([DT, 1], [stiffness, damping]), eye)
    A = np.kron([[1, DT], [0, 1]], eye) - _scaled(step, forces)
    B = step[:, None, None] * np.concatenate([DT * push, push], axis=1)
    Q = np.tile(np.kron(np.diag([1.0, velocity_cost]), eye), (len(step), 1, 1))
    return Matrices(A, B, Q, _scaled(values["effort"], eye))


def _racks(values: Values) -> Matrices:
    eye, count = np.eye(3), len(values["gain"])
    A = 1.01 * eye + 0.01 * (np.eye(3, k=1) + np.eye(3, k=-1))
    turned = _rotation(values[ANGLE], np.full((3, 3), 1 / 3), np.cross(eye, np.full(3, 3**-0.5)))
    B = 0.5 * values["gain"][:, None, None] * turned
    return Matrices(np.tile(A, (count, 1, 1)), B, np.tile(eye, (count, 1, 1)), _scaled(values["effort"], eye))


def _rotation(angle: np.ndarray, along: np.ndarray, across: np.ndarray) -> np.ndarray:
    """Rodrigues' formula: `along` projects on the axis, and `across` is the cross product with it."""
    return along + _scaled(np.cos(angle), np.eye(len(along)) - along) + _scaled(np.sin(angle), across)


def _scaled(factors: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    return factors[:, None, None] * matrix

"""Each remedy on a network with one input, three hidden units and one output, worked by hand."""

import functools

import gymnasium as gym
import jax
import numpy as np
import pytest

from ns_agents.deep.encoding import Encoding
from ns_agents.deep.network import MLP, Head
from ns_agents.deep.plasticity import ContinualBackprop, L2Init, Learning, ReDo, ShrinkAndPerturb

HEAD = Head(MLP((3,)), Encoding.of(gym.spaces.Box(0, 9, (1,))), 1)
INCOMING, BIASES, OUTGOING = [4, -2, 3], [0.5, -1, 0.5], [0.1, 5, 2]
WEIGHTS = np.float32([*INCOMING, *BIASES, *OUTGOING, 7])
ROWS = np.float32([[1], [2]])  # the units' mean outputs are 6.5, 0 and 5
KEY = jax.random.PRNGKey(0)


def history(remedy, updates, weights=WEIGHTS):
    net = Learning(weights, np.ones_like(weights), remedy.start(HEAD, weights, KEY))
    renew = jax.jit(functools.partial(remedy.renew, HEAD))
    return [net := renew(net, ROWS) for _ in range(updates)]


def assert_only_reset(net, unit):
    own = [unit, 3 + unit, 6 + unit]
    assert np.flatnonzero(net.weights != WEIGHTS).tolist() == own
    assert np.flatnonzero(net.optimiser == 0).tolist() == own
    incoming, bias, outgoing = np.array(net.weights)[own]
    assert (0 < abs(incoming) <= 1, bias, outgoing) == (True, 0, 0)


def test_l2_init_pulls_towards_the_first_weights():
    remedy = L2Init(0.25)
    gradient = jax.jit(jax.grad(remedy.penalty))(WEIGHTS + 3, remedy.start(HEAD, WEIGHTS, KEY))
    np.testing.assert_allclose(gradient, 2 * 0.25 * 3, rtol=1e-6)


def test_shrink_and_perturb_mixes_in_a_new_draw_each_time():
    weights = np.array([WEIGHTS, *(net.weights for net in history(ShrinkAndPerturb(0.25), 300))])
    draws = (weights[1:] - 0.75 * weights[:-1]) / 0.25
    bounds = np.repeat([1, 3**-0.5], [6, 4])  # of the first weights, which are uniform
    assert (abs(draws) <= bounds + 1e-5).all()
    np.testing.assert_allclose(draws.std(axis=0), bounds / 3**0.5, rtol=0.1)


def test_redo_resets_the_dormant_unit_when_its_period_is_up():
    *early, due = history(ReDo(threshold=0.1, period=3), 3)
    np.testing.assert_array_equal(early[-1].weights, WEIGHTS)
    assert_only_reset(due, 1)


def test_continual_backprop_resets_the_least_useful_mature_unit_when_one_is_owed():
    """The utilities are 0.65, 0 and 10. From the third update, 3 units owe 0.15 each."""
    nets = history(ContinualBackprop(rate=0.15, maturity=2, decay=0.5), 5)
    np.testing.assert_array_equal(nets[3].weights, WEIGHTS)
    assert_only_reset(nets[4], 1)
    utility, age, owed = nets[4].memory[1][0]
    np.testing.assert_allclose(utility, np.array([0.65, 0, 10]) * (1 - 0.5**5), rtol=1e-5)
    assert (age.tolist(), float(owed)) == ([5, 0, 5], pytest.approx(0.35))


def test_continual_backprop_spares_a_unit_that_is_not_mature():
    nets = history(ContinualBackprop(rate=0.5, maturity=2, decay=0.5), 4)
    assert [net.memory[1][0][1].tolist() for net in nets[2:]] == [[3, 0, 3], [0, 1, 4]]

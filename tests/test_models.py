import numpy as np
import pytest
import torch
from helpers import config_of, random_dataset

from recsys.data.histories import Histories
from recsys.data.ragged import offsets_of
from recsys.models.attention import Bias
from recsys.models.dropout import Dropout
from recsys.models.history import Block, CausalAttention, MeanPooling
from recsys.models.packing import pack
from recsys.models.towers import Packed
from recsys.training.batches.builder import Batches, Cursor
from recsys.training.defaults import resolve
from recsys.training.preparation import initial_model


def packed_rows(histories):
    grid, starts = pack(histories)
    return Packed(*torch.from_numpy(grid)), starts


def random_histories(seed):
    rng = np.random.default_rng(seed)
    lengths = rng.integers(0, 20, size=30)
    return Histories(
        offsets_of(lengths),
        rng.integers(50, size=lengths.sum()),
        {"times": np.arange(lengths.sum())},
    )


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("kind", ["pooling", "attention"])
def test_a_packed_state_is_that_of_its_prefix_alone(seed, kind):
    torch.manual_seed(seed)
    encoder = (MeanPooling() if kind == "pooling" else CausalAttention(8, 2, 2, 2, 20, 0.5)).eval()
    vectors, histories = torch.randn(50, 8), random_histories(seed)
    packed, starts = packed_rows(histories)
    for row in np.flatnonzero(histories.lengths)[:8]:
        length = int(histories.lengths[row] + 1) // 2
        prefix = vectors[histories.items[histories.offsets[row] :][:length]]
        alone = encoder(prefix[None], torch.arange(length)[None], torch.tensor([length - 1]))
        slot = torch.tensor([starts[row] + length - 1])
        together = encoder(vectors[packed.items], packed.places, slot)
        torch.testing.assert_close(together, alone, atol=1e-5, rtol=1e-4)
        if kind == "pooling":
            torch.testing.assert_close(together[0], prefix.mean(0))


def test_packing_leaves_less_than_a_row_and_a_half_spare():
    histories = random_histories(0)
    packed, _ = packed_rows(histories)
    assert packed.items.numel() - len(histories.items) < 1.5 * packed.items.shape[1]


@pytest.mark.parametrize("width", [1, 5, 97, 200])
def test_a_block_attends_as_torch_does_and_has_its_gradients(width):
    torch.manual_seed(width)
    block = Block(8, 2, 2, 0).double()
    reference = torch.nn.MultiheadAttention(8, 2, bias=False, batch_first=True)
    reference.in_proj_weight, reference.out_proj.weight = block.project.weight, block.output.weight
    states, table = (
        torch.randn(n, m).double().requires_grad_() for n, m in [(2 * width, 8), (2, 9)]
    )
    places = torch.stack([torch.arange(width), torch.arange(width) % 70])
    distances = torch.arange(width)[:, None] - torch.arange(width)
    is_hidden = (distances < 0) | (distances > places[:, None, :, None])
    mask = table[:, distances.clamp(0, 8)].masked_fill(is_hidden, -torch.inf).flatten(0, 1)
    normed = block.attention_norm(states).view(2, width, 8)
    expected = states + reference(normed, normed, normed, attn_mask=mask)[0].flatten(0, 1)
    found = block.attend(states, Bias.of(table, places))
    torch.testing.assert_close(found, expected)
    leaves = [states, table, block.project.weight]
    torch.testing.assert_close(
        *(torch.autograd.grad(y.sin().sum(), leaves) for y in (found, expected))
    )
    with torch.no_grad():
        torch.testing.assert_close(block.attend(states, Bias.of(table, places)), expected)


def test_dropout_has_its_rate_and_keeps_the_mean():
    torch.manual_seed(0)
    dropped = Dropout(0.3)(torch.ones(999, 101))
    assert (dropped == 0).float().mean() == pytest.approx(0.3, abs=0.01)
    assert dropped.mean() == pytest.approx(1, abs=0.01)
    assert Dropout(0.3).eval()(torch.ones(9)).tolist() == [1] * 9


def test_a_dssm_gives_each_position_its_users_vector(tmp_path):
    dataset = random_dataset(tmp_path)
    recipe = resolve(config_of({"model.name": "dssm"}).recipe, dataset)
    tower = initial_model(dataset, recipe).users
    users = next(Batches(dataset, recipe, None).steps(Cursor())).batch.users
    torch.nn.init.normal_(tower.join.network[-1].weight)
    ids = tower.profile.ids(users.profiles.id_rows[users.profile_of])
    expected = tower.join([tower.no_history.expand_as(ids), ids])
    assert len(users.profile_of.unique()) > 1
    torch.testing.assert_close(tower(users, None), torch.nn.functional.normalize(expected))

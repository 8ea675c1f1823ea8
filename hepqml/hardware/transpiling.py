"""From a circuit to a device's own gates, on its best qubits."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from qiskit import transpile
from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.transpiler import PassManager, Target, generate_preset_pass_manager, passes
from qiskit.transpiler.exceptions import TranspilerError

from hepqml.errors import InputError

# A device takes these only for some angles, and would find that out after the job was paid for.
FRACTIONAL = ("rx", "rzz")


def transpiled(
    circuit: QuantumCircuit, target: Target, qubits: Sequence[int] | None, reproducible: bool
) -> QuantumCircuit:
    """Transpile a whole circuit at once: the inverse of a transpiled half needs foreign gates.

    Qiskit's numerical synthesis of two-qubit blocks picks among equivalent gates by the last bits
    of its arithmetic, and these gates differ in their noise. `reproducible` leaves it out.
    """
    if target.num_qubits and circuit.num_qubits > target.num_qubits:
        raise InputError(
            f"the circuit needs {circuit.num_qubits} qubits, and the device has {target.num_qubits}"
        )
    if qubits is not None and (
        len(set(qubits)) != circuit.num_qubits
        or len(qubits) != circuit.num_qubits
        or not set(qubits) <= set(range(target.num_qubits))
    ):
        raise InputError(
            f"qubits must name {circuit.num_qubits} different ones of the device's "
            f"{target.num_qubits}, not {list(qubits)}"
        )
    mixed = {"cx", "ecr"} <= set(target.operation_names) and target.build_coupling_map()
    if reproducible and mixed:
        # On the retired devices with both, Qiskit fails to reverse a CX. A CZ has no direction.
        circuit = transpile(
            circuit, basis_gates=["u", "h", "rz", "rzz", "cz"], optimization_level=0
        )
    preset = partial(generate_preset_pass_manager, target=target, seed_transpiler=0)
    manager = preset(2, initial_layout=qubits)
    if reproducible:
        lighter = preset(1)
        manager.init = lighter.init
        manager.pre_translation = PassManager(passes.CollectLinearFunctions(max_block_width=2))
        cancellation = PassManager(passes.CommutativeCancellation(target=target))
        manager.optimization = cancellation + lighter.optimization
    try:
        result = manager.run(circuit)
    except TranspilerError as error:
        raise InputError(f"the circuit does not fit the device's working qubits: {error}") from None
    if gate := missing_gate(result, target):
        raise InputError(f"the device has no working {gate}")
    if not result.num_parameters:
        raise InputError("what the circuit measures does not depend on any feature")
    return result


def usable_part(target: Target, with_broken: bool = False) -> Target:
    """Leave out fractional gates, and those that the calibration marks as broken."""
    if target.build_coupling_map() is None:  # a simulator, with every gate everywhere
        return target
    part = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, places in target.items():
        broken = {at for at, p in places.items() if p and (p.error or 0) >= 1 and not with_broken}
        working = {at: p for at, p in places.items() if at and at not in broken}
        if working and name not in FRACTIONAL:
            part.add_instruction(target.operation_from_name(name), working, name)
    return part


def missing_gate(circuit: QuantumCircuit, target: Target) -> str | None:
    """Name a gate of the circuit that the target lacks. The Sampler checks none of them."""
    for instruction in circuit.data:
        name, qubits = instruction.name, acted_on(circuit, instruction)
        if name != "barrier" and not target.instruction_supported(name, qubits):
            return f"gate {name} on the qubits {qubits}"
    return None


def acted_on(circuit: QuantumCircuit, instruction: CircuitInstruction) -> tuple[int, ...]:
    return tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)


def layout(circuit: QuantumCircuit) -> list[int]:
    """Return the device's qubit on which each qubit of a transpiled `circuit` starts."""
    if circuit.layout is None:
        return list(range(circuit.num_qubits))
    return list(circuit.layout.initial_index_layout(filter_ancillas=True))


def parameter_values(circuit: QuantumCircuit, rows: np.ndarray) -> np.ndarray:
    """Select the columns that the circuit uses. Any of "y" are in the second half."""
    offsets = {"x": 0, "y": rows.shape[1] // 2}
    return rows[:, [offsets[p.vector.name] + p.index for p in circuit.parameters]]


def gate_counts(circuit: QuantumCircuit) -> dict[str, int | str]:
    """Return the qubits, depth, two-qubit gates and two-qubit depth of a transpiled `circuit`."""

    def is_pair(instruction: CircuitInstruction) -> bool:
        return instruction.name != "barrier" and len(instruction.qubits) == 2

    return {
        "qubits": " ".join(map(str, layout(circuit))),
        "depth": circuit.depth(),
        "two-qubit gates": sum(map(is_pair, circuit.data)),
        "two-qubit depth": circuit.depth(is_pair),
    }

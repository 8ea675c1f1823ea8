"""From a circuit to a device's own gates, on its best qubits."""

from collections.abc import Sequence

from qiskit.circuit import CircuitInstruction, QuantumCircuit
from qiskit.transpiler import Target, generate_preset_pass_manager
from qiskit.transpiler.exceptions import TranspilerError

from hepqml.errors import InputError

# A device takes these only for some angles, and would find that out after the job was paid for.
FRACTIONAL = ("rx", "rzz")


def transpiled(
    circuit: QuantumCircuit, target: Target, qubits: Sequence[int] | None
) -> QuantumCircuit:
    """The whole circuit at once: the inverse of a transpiled half would need foreign gates."""
    if target.num_qubits and circuit.num_qubits > target.num_qubits:
        raise InputError(
            f"{circuit.num_qubits} features need as many qubits, and the device has "
            f"{target.num_qubits}"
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
    usable = working_part(target)
    try:
        manager = generate_preset_pass_manager(
            2, target=usable, initial_layout=qubits, seed_transpiler=0
        )
        result = manager.run(circuit)
    except TranspilerError as error:
        raise InputError(f"the circuit does not fit the device's working qubits: {error}") from None
    validate(result, usable)
    return result


def working_part(target: Target) -> Target:
    """Without fractional gates, and without those that the calibration marks as broken."""
    if target.build_coupling_map() is None:  # a simulator, with every gate everywhere
        return target
    part = Target(
        num_qubits=target.num_qubits, dt=target.dt, qubit_properties=target.qubit_properties
    )
    for name, places in target.items():
        working = {at: p for at, p in places.items() if at and (not p or (p.error or 0) < 1)}
        if working and name not in FRACTIONAL:
            part.add_instruction(target.operation_from_name(name), working, name)
    return part


def validate(circuit: QuantumCircuit, target: Target) -> None:
    """The Sampler checks none of this, in local mode or before it sends a job."""
    for instruction in circuit.data:
        name, qubits = instruction.name, acted_on(circuit, instruction)
        if name != "barrier" and not target.instruction_supported(name, qubits):
            raise InputError(f"the device has no working gate {name} on the qubits {qubits}")


def acted_on(circuit: QuantumCircuit, instruction: CircuitInstruction) -> tuple[int, ...]:
    return tuple(circuit.find_bit(qubit).index for qubit in instruction.qubits)


def layout(circuit: QuantumCircuit) -> list[int]:
    """The device's qubit on which each feature starts."""
    if circuit.layout is None:
        return list(range(circuit.num_qubits))
    return list(circuit.layout.initial_index_layout(filter_ancillas=True))

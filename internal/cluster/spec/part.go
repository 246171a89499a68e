package spec

// The processes of a cluster. Each is the program run again, as
// `coracle part NAME DIR [NODE]`.
const (
	PartCommand = "part"

	Supervisor   = "supervisor"
	ControlPlane = "control-plane"
	Host         = "host"
	Simulated    = "simulated"
	Keeper       = "keeper"
	Agent        = "agent"
	// MachineKeeper and MachineAgent are those of a joined machine.
	MachineKeeper = "machine-keeper"
	MachineAgent  = "machine-agent"
	// Standalone is the only process of a cluster that is SimulatedOnly. It writes the supervisor's log.
	Standalone = "standalone"
)

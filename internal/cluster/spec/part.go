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
)

package seccomp

import (
	"encoding/binary"
	"fmt"
	"maps"
	"slices"

	"github.com/elastic/go-seccomp-bpf/arch"
	"github.com/opencontainers/runtime-spec/specs-go"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

// Where struct seccomp_data has the call's number, its architecture and its arguments.
const numberAt, archAt, argumentsAt = 0, 4, 16

const (
	maxArguments = 6
	// x32Calls is the bit of the x32 calls, which share x86-64's architecture. None is allowed.
	x32Calls = 0x40000000
)

type program = []bpf.Instruction

func encode(profile *specs.LinuxSeccomp) ([]byte, error) {
	filter, err := filterOf(profile)
	if err != nil {
		return nil, err
	}
	if len(filter) > unix.BPF_MAXINSNS {
		return nil, fmt.Errorf("it needs %d instructions, and the kernel takes %d", len(filter), unix.BPF_MAXINSNS)
	}
	raw, err := bpf.Assemble(filter)
	if err != nil {
		return nil, err
	}
	return binary.Append(nil, binary.NativeEndian, raw)
}

// filterOf has a section for each architecture, and kills a process that uses another.
func filterOf(profile *specs.LinuxSeccomp) (program, error) {
	native, err := arch.GetInfo("")
	if err != nil {
		return nil, err
	}
	arches := []*arch.Info{native}
	if native == arch.X86_64 && slices.Contains(profile.Architectures, specs.ArchX86) {
		arches = append(arches, arch.I386)
	}
	if native == arch.AARCH64 && slices.Contains(profile.Architectures, specs.ArchARM) {
		arches = append(arches, arch.ARM)
	}
	filter := program{load(archAt)}
	for _, a := range arches {
		body, err := section(profile, a)
		if err != nil {
			return nil, err
		}
		filter = append(filter, onlyIf(uint32(a.ID), body)...)
	}
	return append(filter, bpf.RetConstant{Val: unix.SECCOMP_RET_KILL_PROCESS}), nil
}

func load(offset uint32) bpf.Instruction { return bpf.LoadAbsolute{Off: offset, Size: 4} }

// onlyIf runs body, which must return, if the loaded word has this value.
func onlyIf(value uint32, body program) program {
	if len(body) <= 255 {
		return append(program{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipFalse: uint8(len(body))}}, body...)
	}
	return append(program{bpf.JumpIf{Cond: bpf.JumpEqual, Val: value, SkipTrue: 1}, bpf.Jump{Skip: uint32(len(body))}}, body...)
}

// section tests the calls one by one. That costs little, as the kernel
// remembers the calls that a filter allows whatever their arguments.
func section(profile *specs.LinuxSeccomp, a *arch.Info) (program, error) {
	otherwise, err := verdict(profile.DefaultAction, profile.DefaultErrnoRet)
	if err != nil {
		return nil, err
	}
	conditional, always, err := rulesByCall(profile.Syscalls, a)
	if err != nil {
		return nil, err
	}
	// As with runc, a call newer than any that a refusing profile names does not
	// exist. The C library then falls back on an older one, which it would not after EPERM.
	firstUnknown, calls := uint32(x32Calls), slices.Sorted(maps.Keys(conditional))
	if refuses := profile.DefaultAction != specs.ActAllow && profile.DefaultAction != specs.ActLog; refuses && len(calls) > 0 {
		firstUnknown = calls[len(calls)-1] + 1
	}
	body := program{
		load(numberAt),
		bpf.JumpIf{Cond: bpf.JumpGreaterOrEqual, Val: firstUnknown, SkipFalse: 1},
		bpf.RetConstant{Val: unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)},
	}
	for _, call := range calls {
		rules := append(conditional[call], otherwise)
		if result, ok := always[call]; ok { // as in libseccomp, it overrides rules with conditions
			rules = program{result}
		}
		body = append(body, onlyIf(call, rules)...)
	}
	return append(body, otherwise), nil
}

// rulesByCall has every call that is named in conditional. It passes over
// the names that the architecture lacks, since profiles list those of all.
func rulesByCall(rules []specs.LinuxSyscall, a *arch.Info) (conditional map[uint32]program, always map[uint32]bpf.Instruction, err error) {
	conditional, always = map[uint32]program{}, map[uint32]bpf.Instruction{}
	for _, rule := range rules {
		result, err := verdict(rule.Action, rule.ErrnoRet)
		if err != nil {
			return nil, nil, err
		}
		tests, err := withArguments(rule.Args, result)
		if err != nil {
			return nil, nil, err
		}
		for _, name := range rule.Names {
			number, ok := a.SyscallNames[name]
			if !ok {
				continue
			}
			call := uint32(number)
			conditional[call] = append(conditional[call], tests...)
			if len(rule.Args) == 0 && always[call] == nil {
				always[call] = result
			}
		}
	}
	return conditional, always, nil
}

func verdict(action specs.LinuxSeccompAction, errno *uint) (bpf.Instruction, error) {
	data := uint32(unix.EPERM)
	if errno != nil {
		data = uint32(*errno) & unix.SECCOMP_RET_DATA
	}
	value, ok := map[specs.LinuxSeccompAction]uint32{
		specs.ActAllow:       unix.SECCOMP_RET_ALLOW,
		specs.ActLog:         unix.SECCOMP_RET_LOG,
		specs.ActErrno:       unix.SECCOMP_RET_ERRNO | data,
		specs.ActTrace:       unix.SECCOMP_RET_TRACE | data,
		specs.ActTrap:        unix.SECCOMP_RET_TRAP,
		specs.ActKill:        unix.SECCOMP_RET_KILL_THREAD,
		specs.ActKillThread:  unix.SECCOMP_RET_KILL_THREAD,
		specs.ActKillProcess: unix.SECCOMP_RET_KILL_PROCESS,
	}[action]
	if !ok {
		return nil, fmt.Errorf("the action %q is not supported", action)
	}
	return bpf.RetConstant{Val: value}, nil
}

// withArguments gives result if all the conditions hold, and otherwise goes on.
// As with runc, a rule that tests one argument twice needs only one of its conditions.
func withArguments(conditions []specs.LinuxSeccompArg, result bpf.Instruction) (program, error) {
	var all, each = program{result}, program{}
	tested := map[uint]bool{}
	for _, c := range conditions {
		if c.Index >= maxArguments {
			return nil, fmt.Errorf("no call has an argument with index %d", c.Index)
		}
		alone, err := comparison(c, 1)
		if err != nil {
			return nil, err
		}
		together, _ := comparison(c, uint8(len(all)))
		each, all, tested[c.Index] = append(append(each, alone...), result), append(together, all...), true
	}
	if len(tested) < len(conditions) {
		return each, nil
	}
	return all, nil
}

// comparison goes on if the condition holds, and otherwise skips this many
// instructions. A filter loads 32 bits at a time, so the high halves are compared first.
func comparison(c specs.LinuxSeccompArg, skip uint8) (program, error) {
	at := argumentsAt + 8*uint32(c.Index)
	low, high := load(at), load(at+4) // every supported architecture is little-endian
	lowValue, highValue := uint32(c.Value), uint32(c.Value>>32)
	ordered := func(strictly, last bpf.JumpTest) program {
		return program{
			high, bpf.JumpIf{Cond: strictly, Val: highValue, SkipTrue: 3},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: highValue, SkipFalse: 2 + skip},
			low, bpf.JumpIf{Cond: last, Val: lowValue, SkipFalse: skip},
		}
	}
	masked := func(mask, value uint64) program {
		return program{
			high, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask >> 32)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32((value & mask) >> 32), SkipFalse: 3 + skip},
			low, bpf.ALUOpConstant{Op: bpf.ALUOpAnd, Val: uint32(mask)},
			bpf.JumpIf{Cond: bpf.JumpEqual, Val: uint32(value & mask), SkipFalse: skip},
		}
	}
	switch c.Op {
	case specs.OpEqualTo:
		return masked(^uint64(0), c.Value), nil
	case specs.OpMaskedEqual:
		return masked(c.Value, c.ValueTwo), nil
	case specs.OpNotEqual:
		return ordered(bpf.JumpNotEqual, bpf.JumpNotEqual), nil
	case specs.OpLessThan:
		return ordered(bpf.JumpLessThan, bpf.JumpLessThan), nil
	case specs.OpLessEqual:
		return ordered(bpf.JumpLessThan, bpf.JumpLessOrEqual), nil
	case specs.OpGreaterThan:
		return ordered(bpf.JumpGreaterThan, bpf.JumpGreaterThan), nil
	case specs.OpGreaterEqual:
		return ordered(bpf.JumpGreaterThan, bpf.JumpGreaterOrEqual), nil
	}
	return nil, fmt.Errorf("the operator %q is not supported", c.Op)
}

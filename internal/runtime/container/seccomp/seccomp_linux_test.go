package seccomp

import (
	"encoding/binary"
	"fmt"
	"math/rand/v2"
	"strings"
	"testing"

	"github.com/elastic/go-seccomp-bpf/arch"
	"golang.org/x/net/bpf"
	"golang.org/x/sys/unix"
)

const (
	allowed = unix.SECCOMP_RET_ALLOW
	refused = unix.SECCOMP_RET_ERRNO | uint32(unix.EPERM)
	missing = unix.SECCOMP_RET_ERRNO | uint32(unix.ENOSYS)
)

// decide runs a filter on a call of this machine's architecture.
func decide(t *testing.T, filter []byte, call uint32, args ...uint64) uint32 {
	native, err := arch.GetInfo("")
	if err != nil {
		t.Fatal(err)
	}
	return decideOn(t, filter, uint32(native.ID), call, args...)
}

func decideOn(t *testing.T, filter []byte, architecture, call uint32, args ...uint64) uint32 {
	t.Helper()
	raw := make([]bpf.RawInstruction, len(filter)/unix.SizeofSockFilter)
	if _, err := binary.Decode(filter, binary.NativeEndian, raw); err != nil {
		t.Fatal(err)
	}
	instructions, _ := bpf.Disassemble(raw)
	machine, err := bpf.NewVM(instructions)
	if err != nil {
		t.Fatal(err)
	}
	words := [16]uint32{call, architecture}
	for i, arg := range args {
		words[4+2*i], words[5+2*i] = uint32(arg), uint32(arg>>32)
	}
	data, _ := binary.Append(nil, binary.BigEndian, words) // this machine is for packets, whose words are big-endian
	verdict, err := machine.Run(data)
	if err != nil {
		t.Fatal(err)
	}
	return uint32(verdict)
}

func TestDefaultProfile(t *testing.T) {
	plain, plainErr := Default(nil)
	admin, adminErr := Default([]string{"CAP_SYS_ADMIN"})
	if plainErr != nil || adminErr != nil {
		t.Fatal(plainErr, adminErr)
	}
	for what, c := range map[string]struct{ got, want uint32 }{
		"read":                   {decide(t, plain, unix.SYS_READ), allowed},
		"mount":                  {decide(t, plain, unix.SYS_MOUNT), refused},
		"mount with SYS_ADMIN":   {decide(t, admin, unix.SYS_MOUNT), allowed},
		"fork":                   {decide(t, plain, unix.SYS_CLONE, uint64(unix.SIGCHLD)), allowed},
		"a new user namespace":   {decide(t, plain, unix.SYS_CLONE, unix.CLONE_NEWUSER), refused},
		"clone3":                 {decide(t, plain, unix.SYS_CLONE3), missing},
		"an IPv6 socket":         {decide(t, plain, unix.SYS_SOCKET, unix.AF_INET6), allowed},
		"a VSOCK socket":         {decide(t, plain, unix.SYS_SOCKET, unix.AF_VSOCK), refused},
		"a call of the future":   {decide(t, plain, 9000), missing},
		"an x32 call":            {decide(t, plain, x32Calls|unix.SYS_READ), missing},
		"a foreign architecture": {decideOn(t, plain, unix.AUDIT_ARCH_S390X, unix.SYS_READ), unix.SECCOMP_RET_KILL_PROCESS},
	} {
		if c.got != c.want {
			t.Errorf("%s: the verdict is %#x, want %#x", what, c.got, c.want)
		}
	}
}

func TestArgumentsCompareAsSixtyFourBitNumbers(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	number := func() uint64 { return random.Uint64N(3)<<32 | random.Uint64N(3)<<30 }
	for op, holds := range map[string]func(arg, value, two uint64) bool{
		"EQ": func(a, v, _ uint64) bool { return a == v }, "NE": func(a, v, _ uint64) bool { return a != v },
		"LT": func(a, v, _ uint64) bool { return a < v }, "LE": func(a, v, _ uint64) bool { return a <= v },
		"GT": func(a, v, _ uint64) bool { return a > v }, "GE": func(a, v, _ uint64) bool { return a >= v },
		"MASKED_EQ": func(a, mask, v uint64) bool { return a&mask == v&mask },
	} {
		for range 300 {
			value, two, first, second := number(), number(), number(), number()
			secondIndex := random.IntN(2)
			filter, err := Compile(fmt.Appendf(nil, `{"defaultAction": "SCMP_ACT_ALLOW", "syscalls": [{"names": ["kill", "not-a-call"], "action": "SCMP_ACT_ERRNO",
				"args": [{"index": %d, "value": %d, "valueTwo": %d, "op": "SCMP_CMP_%s"}, {"index": 0, "value": 0, "op": "SCMP_CMP_NE"}]}]}`, secondIndex, value, two, op), nil)
			if err != nil {
				t.Fatal(err)
			}
			want := holds(second, value, two) && first != 0
			if secondIndex == 0 { // two tests of one argument are alternatives
				want = holds(first, value, two) || first != 0
			}
			if got := decide(t, filter, unix.SYS_KILL, first, second); (got == refused) != want || got != refused && got != allowed {
				t.Fatalf("argument %d %s %#x (%#x), with %#x and %#x: the verdict is %#x", secondIndex, op, value, two, first, second, got)
			}
		}
	}
}

func TestBadProfilesAreRefused(t *testing.T) {
	rule := func(text string) string {
		return `{"defaultAction": "SCMP_ACT_LOG", "syscalls": [{"names": ["kill"], ` + text + `}]}`
	}
	for want, profile := range map[string]string{
		"unexpected end of JSON":          `{`,
		"no defaultAction":                `{}`,
		`"SCMP_ACT_NOTIFY" is not supp`:   rule(`"action": "SCMP_ACT_NOTIFY"`),
		`operator "ABOUT"`:                rule(`"action": "SCMP_ACT_LOG", "args": [{"op": "ABOUT"}]`),
		"no call has an argument with in": rule(`"action": "SCMP_ACT_LOG", "args": [{"index": 6, "op": "SCMP_CMP_EQ"}]`),
		"the kernel takes 4096":           rule(`"action": "SCMP_ACT_LOG", "args": [` + strings.Repeat(`{"op": "SCMP_CMP_EQ"},`, 600) + `{"op": "SCMP_CMP_EQ"}]`),
	} {
		if _, err := Compile([]byte(profile), nil); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.80s gives %v, want %q", profile, err, want)
		}
	}
}

// FuzzCompile holds that a profile which is accepted gives a whole program, whose jumps stay inside it.
func FuzzCompile(f *testing.F) {
	f.Add(`{"defaultAction": "SCMP_ACT_ERRNO", "defaultErrnoRet": 38, "syscalls": [{"names": ["kill", "read"], "action": "SCMP_ACT_ALLOW",
		"args": [{"index": 1, "value": 9, "valueTwo": 1, "op": "SCMP_CMP_MASKED_EQ"}]}]}`)
	f.Fuzz(func(t *testing.T, profile string) {
		if filter, err := Compile([]byte(profile), nil); err == nil {
			if verdict := decideOn(t, filter, 0, unix.SYS_KILL); verdict == allowed {
				t.Errorf("a call of an unknown architecture gets past %s", profile)
			}
		}
	})
}

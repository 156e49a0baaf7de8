package jobkind

import (
	"fmt"
	"reflect"
	"strconv"
	"strings"
	"sync"

	"github.com/google/cel-go/cel"
	"github.com/google/cel-go/common/types"
	"github.com/google/cel-go/common/types/ref"
	"github.com/google/cel-go/ext"

	"github.com/sluice/sluice/internal/kube/jsondoc"
)

// costLimit bounds one evaluation, in CEL's units of about one field access each.
const costLimit = 100_000

// environment returns the one CEL environment that all kinds share, since each would have its own copy of every function.
var environment = sync.OnceValues(func() (*cel.Env, error) {
	return cel.NewEnv(
		cel.Variable("job", cel.DynType),
		cel.OptionalTypes(),
		ext.Bindings(),
		ext.Math(),
		cel.Function("countIndexes", cel.Overload("countIndexes_string_int",
			[]*cel.Type{cel.StringType, cel.IntType}, cel.IntType, cel.BinaryBinding(countIndexes))),
	)
})

// countIndexes counts the numbers below a limit in a list of ranges such as "1,3-5".
func countIndexes(ranges, limit ref.Val) ref.Val {
	var count int64
	for interval := range strings.FieldsFuncSeq(string(ranges.(types.String)), func(r rune) bool { return r == ',' }) {
		from, to, isRange := strings.Cut(interval, "-")
		if !isRange {
			to = from
		}
		first, firstErr := strconv.ParseInt(from, 10, 32)
		last, lastErr := strconv.ParseInt(to, 10, 32)
		if firstErr != nil || lastErr != nil {
			return types.NewErr("%q is not a range of indexes", interval)
		}
		count += max(min(last+1, int64(limit.(types.Int))), first) - first
	}
	return types.Int(count)
}

// expression is one CEL expression of a descriptor. Its program is nil if the descriptor leaves it out.
type expression struct {
	field   string
	text    string
	program func() (cel.Program, error)
}

// Reader evaluates expressions over one job and keeps the first failure.
type Reader struct {
	variables object
	// item is the path of the list or map item that the CEL variable "item" stands for, if any.
	item jsondoc.Pointer
	Err  error
}

// Fail records why the job cannot be read, unless an earlier failure has.
func (r *Reader) Fail(format string, args ...any) {
	if r.Err == nil {
		r.Err = fmt.Errorf(format, args...)
	}
}

// evaluate returns the value of e, or fallback if e is unset or fails.
func evaluate[T bool | int64 | string | object](r *Reader, e expression, fallback T) T {
	if e.program == nil {
		return fallback
	}
	program, err := e.program()
	var result ref.Val
	if err == nil {
		result, _, err = program.Eval(r.variables)
	}
	if err == nil {
		value, ok := result.Value().(T)
		if result.Type() == types.MapType {
			native, _ := result.ConvertToNative(reflect.TypeFor[object]()) // It is nil if that fails.
			value, ok = native.(T)
		}
		if ok {
			return value
		}
		err = fmt.Errorf("got a value of type %s, want %T", result.Type().TypeName(), fallback)
	}
	what := e.field
	if r.item != nil {
		what += " of " + r.item.Field()
	}
	// CEL's errors seldom name the job's field, so the message quotes the expression, which does.
	r.Fail("reading %s: %w, in %.200s", what, err, e.text)
	return fallback
}

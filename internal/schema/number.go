package schema

import (
	"bytes"
	"cmp"
	"fmt"
	"math"
	"math/big"
	"reflect"
	"strconv"
	"unsafe"

	"github.com/go-json-experiment/json/jsontext"
)

// Exact arithmetic takes time and memory by a number's magnitude, not by the
// length of its text. These limits leave room for every float64.
const (
	maxDigits   = 400
	maxExponent = 400
)

var ruleHugeNumber = fmt.Sprintf("must have at most %d digits and an exponent within ±%d", maxDigits, maxExponent)

// A number is a value of a numeric Go type. Only the field for its shape is set.
type number struct {
	i int64
	u uint64
	f float64
}

func (x number) compare(y number) int {
	switch {
	case x.i != y.i:
		return cmp.Compare(x.i, y.i)
	case x.u != y.u:
		return cmp.Compare(x.u, y.u)
	}
	return cmp.Compare(x.f, y.f)
}

func (x number) append(dst []byte, n *node) []byte {
	switch n.shape {
	case intShape:
		return strconv.AppendInt(dst, x.i, 10)
	case uintShape:
		return strconv.AppendUint(dst, x.u, 10)
	}
	return jsontext.AppendFloat(dst, x.f, n.bits)
}

func numberIn(n *node, v reflect.Value) number {
	switch n.shape {
	case intShape:
		return number{i: v.Int()}
	case uintShape:
		return number{u: v.Uint()}
	}
	return number{f: v.Float()}
}

func (x number) store(n *node, v reflect.Value) {
	switch n.shape {
	case intShape:
		v.SetInt(x.i)
	case uintShape:
		v.SetUint(x.u)
	default:
		v.SetFloat(x.f)
	}
}

// extremes returns the range of a numeric type.
func extremes(n *node) (least, most number) {
	switch {
	case n.shape == intShape:
		return number{i: math.MinInt64 >> (64 - n.bits)}, number{i: math.MaxInt64 >> (64 - n.bits)}
	case n.shape == uintShape:
		return number{}, number{u: math.MaxUint64 >> (64 - n.bits)}
	case n.bits == 32:
		return number{f: -math.MaxFloat32}, number{f: math.MaxFloat32}
	}
	return number{f: -math.MaxFloat64}, number{f: math.MaxFloat64}
}

// readNumber converts a JSON number to n's type, or returns the rule that it breaks.
func readNumber(n *node, text []byte) (x number, broken string) {
	if len(text) > maxDigits {
		return x, ruleHugeNumber
	}
	x, err := convert(n, text)
	if err != nil && n.shape != floatShape {
		if text, broken = whole(text); broken != "" {
			return x, broken
		}
		x, err = convert(n, text)
	}
	if err == nil {
		return x, ""
	}
	least, most := extremes(n)
	if text[0] == '-' {
		return x, bound{lower: true}.rule(string(least.append(nil, n)))
	}
	return x, bound{}.rule(string(most.append(nil, n)))
}

func convert(n *node, text []byte) (x number, err error) {
	switch n.shape {
	case intShape:
		x.i, err = strconv.ParseInt(view(text), 10, n.bits)
	case uintShape:
		x.u, err = strconv.ParseUint(view(text), 10, n.bits)
	default:
		x.f, err = strconv.ParseFloat(view(text), n.bits)
	}
	return x, err
}

// whole spells a JSON number such as 5.0 or 5e2 as an integer, exactly, or
// returns the rule that it breaks.
func whole(text []byte) (digits []byte, broken string) {
	if huge(text) {
		return nil, ruleHugeNumber
	}
	exact, _ := new(big.Rat).SetString(string(text))
	if !exact.IsInt() {
		return nil, ruleWhole
	}
	return exact.Num().Append(nil, 10), ""
}

// huge reports whether a JSON number is past the limits.
func huge(text []byte) bool {
	if len(text) > maxDigits {
		return true
	}
	e := bytes.IndexAny(text, "eE")
	if e < 0 {
		return false
	}
	exponent, err := strconv.Atoi(view(text[e+1:]))
	return err != nil || exponent > maxExponent || exponent < -maxExponent
}

func hasFraction(text []byte) bool { return bytes.ContainsAny(text, ".eE") }

// view returns b as a string without a copy. b must not change while the string is in use.
func view(b []byte) string { return unsafe.String(unsafe.SliceData(b), len(b)) }

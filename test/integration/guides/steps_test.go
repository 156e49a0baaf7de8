package guides

import (
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// step is something that a guide tells its reader to run.
type step struct {
	line   int
	script string
	shown  []string // the lines of output that the guide shows
}

var inlineCommand = regexp.MustCompile("`(kubectl [^`]+)`")

// stepsOf returns a page's steps in order. A block of "sh" is one step, a block of "console" has one for each "$ ",
// and so has each piece of inline code that begins with "kubectl ". Any other block is an error, since nothing would check it.
func stepsOf(page string) ([]step, error) {
	var steps []step
	block, number := "", 0
	for _, line := range strings.Split(page, "\n") {
		number++
		language, fence := strings.CutPrefix(line, "```")
		switch {
		case fence && block != "":
			block = ""
		case fence && language == "sh":
			block = language
			steps = append(steps, step{line: number + 1})
		case fence && language == "console":
			block = language
		case fence:
			return nil, fmt.Errorf("line %d: a block must be sh or console", number)
		case block == "":
			for _, match := range inlineCommand.FindAllStringSubmatch(line, -1) {
				steps = append(steps, step{line: number, script: match[1]})
			}
		case block == "console" && strings.HasPrefix(line, "$ "):
			steps = append(steps, step{line: number, script: line[2:] + "\n"})
		case len(steps) == 0:
			return nil, fmt.Errorf("line %d: output without a command", number)
		default:
			last := &steps[len(steps)-1]
			if block == "sh" || strings.HasSuffix(last.script, "\\\n") {
				last.script += line + "\n"
			} else if line != "" {
				last.shown = append(last.shown, line)
			}
		}
	}
	return steps, nil
}

var question = regexp.MustCompile(`^kubectl (get|logs|auth can-i|sluice (why|jobs|queues|nodes|rules|history|usage|simulate)|sluice submit .*--dry-run)\b`)

// onlyAsks says whether a step changes nothing, and so may be repeated until the cluster has caught up.
func (s step) onlyAsks() bool { return question.MatchString(s.script) }

// varying matches what differs from run to run: a date, a computed length of time, and hours with their decimals.
// A length in whole hours, such as 4h, is a setting and is compared.
var varying = regexp.MustCompile(`\d{4}-\d\d-\d\d([T ]\d\d:\d\d(:\d\d)?Z?)?|\b(\d+h)?(\d+m(\d+s)?|\d+s)\b|\bin \d+h\b|\b\d+\.\d\d\b`)

func normalized(line string) string {
	line = varying.ReplaceAllStringFunc(line, func(match string) string {
		if strings.HasPrefix(match, "in ") {
			return "in #"
		}
		return "#"
	})
	return strings.Join(strings.Fields(line), " ")
}

// check requires the shown lines in their order, with any others between them. In a shown line, "..." stands for any text.
// The command must have failed if the guide shows an error, and only then.
func (s step) check(output string, failure error) error {
	showsError := slices.ContainsFunc(s.shown, func(line string) bool { return strings.HasPrefix(line, "error: ") })
	if failure != nil && !showsError {
		return failure
	}
	if failure == nil && showsError {
		return errors.New("the command succeeded")
	}
	lines := strings.Split(output, "\n")
	for _, shown := range s.shown {
		pattern := regexp.MustCompile("^" + strings.ReplaceAll(regexp.QuoteMeta(normalized(shown)), `\.\.\.`, ".*") + "$")
		i := slices.IndexFunc(lines, func(line string) bool { return pattern.MatchString(normalized(line)) })
		if i < 0 {
			return fmt.Errorf("the output lacks the line %q", shown)
		}
		lines = lines[i+1:]
	}
	return nil
}

func TestOnlyTimesAndOmissionsMayDiffer(t *testing.T) {
	steps, err := stepsOf("```console\n$ kubectl sluice \\\n  jobs\nJOB  GPUS ...\njob/a  8  in 1h59m\n```\nThen `kubectl delete job a`.")
	if err != nil || len(steps) != 2 {
		t.Fatalf("steps %+v, error %v", steps, err)
	}
	for output, want := range map[string]bool{
		"JOB GPUS START\njob/b 4 never\njob/a 8 in 2h": true,
		"JOB GPUS START\njob/a 16 in 2h":               false,
		"JOB GPUS START\njob/a 8 never":                false,
		"job/a 8 in 2h\nJOB GPUS START":                false,
	} {
		if err := steps[0].check(output, nil); (err == nil) != want {
			t.Errorf("%q: %v, want a match: %t", output, err, want)
		}
	}
	if steps[1].check("", errors.New("exit status 1")) == nil {
		t.Error("a failed command passes")
	}
}

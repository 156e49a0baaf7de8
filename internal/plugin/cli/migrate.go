package cli

import (
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/spf13/cobra"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/cli-runtime/pkg/printers"
	"k8s.io/cli-runtime/pkg/resource"

	"github.com/sluice/sluice/internal/plugin/migrate"
)

// migrator is the migrate command: it reports on a handover and, with --apply, makes it.
type migrator struct {
	*session
	opts         migrate.Options
	files        resource.FilenameOptions
	configFile   string
	apply, force bool
	output       format
}

func (s *session) migrateCommand() *cobra.Command {
	m := &migrator{session: s}
	cmd := &cobra.Command{
		Use:   "migrate",
		Short: "Take a cluster over from a running Kueue, or hand it back",
		Long: `Report what Sluice would treat differently from the Kueue that runs, and the steps of a takeover.

With --apply it takes those steps. Running jobs run on, and waiting ones keep their order. After an interruption, run it again.`,
		Example: "  kubectl sluice migrate\n  kubectl sluice migrate --apply --image REGISTRY/sluice:VERSION\n  kubectl sluice migrate --back --apply",
		Args:    cobra.NoArgs,
		RunE:    func(cmd *cobra.Command, _ []string) error { return m.run(cmd.Context()) },
	}
	f := cmd.Flags()
	f.BoolVar(&m.apply, "apply", false, "Take the steps")
	f.BoolVar(&m.opts.Back, "back", false, "Undo a takeover, whether or not it has finished")
	f.BoolVar(&m.force, "force", false, "Apply although a finding blocks")
	f.StringVar(&m.opts.Image, "image", "", "The operator's image")
	f.StringVar(&m.opts.KueueNamespace, "kueue-namespace", "kueue-system", "Where Kueue is installed")
	f.StringSliceVarP(&m.files.Filenames, "filename", "f", nil, "Sluice's manifests, in place of the built-in ones")
	f.StringVarP(&m.files.Kustomize, "kustomize", "k", "", "The same as a kustomization")
	f.StringVar(&m.configFile, "config", "", "A configuration file to carry over in place of Kueue's")
	f.DurationVar(&m.opts.Timeout, "timeout", 5*time.Minute, "How long each wait may take")
	m.output.addFlag(cmd)
	cmd.MarkFlagsMutuallyExclusive("filename", "kustomize")
	for _, forward := range []string{"image", "filename", "kustomize", "config"} {
		cmd.MarkFlagsMutuallyExclusive("back", forward)
	}
	return cmd
}

func (m *migrator) run(ctx context.Context) (err error) {
	if m.opts.Cluster, err = m.restConfig(); err != nil {
		return err
	}
	if err := m.readFiles(); err != nil {
		return err
	}
	migration, err := migrate.Plan(ctx, m.opts)
	if err != nil {
		return err
	}
	// Findings are checked only before the first step, so that one that appears later cannot leave the cluster half migrated.
	if !m.apply || !migration.Begun() {
		report, err := migration.Report(ctx)
		if err == nil {
			err = m.print(report, migration.Finished())
		}
		if err != nil || !m.apply {
			return err
		}
		if !m.force && slices.ContainsFunc(report.Findings, func(f migrate.Finding) bool { return f.Blocks }) {
			return errors.New("nothing was changed: settle the findings that block, or accept them with --force")
		}
	}
	if err := migration.Apply(ctx, func(step migrate.Step) { fmt.Fprintf(m.ErrOut, "%s: %s\n", step.Name, step.Description) }); err != nil {
		return err
	}
	if m.opts.Back {
		fmt.Fprintln(m.ErrOut, "Kueue has the cluster again.")
	} else {
		fmt.Fprintln(m.ErrOut, "Sluice has taken over. Keep Kueue's namespace for as long as you may want to go back.")
	}
	return nil
}

func (m *migrator) readFiles() (err error) {
	if m.configFile != "" {
		if m.opts.Configuration, err = os.ReadFile(m.configFile); err != nil {
			return err
		}
	}
	if len(m.files.Filenames) == 0 && m.files.Kustomize == "" {
		m.opts.Manifests, err = migrate.Shipped()
		return err
	}
	infos, err := resource.NewLocalBuilder().Unstructured().FilenameParam(false, &m.files).Flatten().Do().Infos()
	for _, info := range infos {
		m.opts.Manifests = append(m.opts.Manifests, info.Object.(*unstructured.Unstructured))
	}
	return err
}

func (m *migrator) print(report *migrate.Report, finished bool) error {
	if m.output.structured() {
		return m.output.print(m.Out, "Migration", report)
	}
	m.printFindings("Blocks the handover:\n", report.Findings, true)
	m.printFindings("Will differ:\n", report.Findings, false)
	if m.apply {
		return nil
	}
	fmt.Fprintln(m.Out, "Steps:")
	for i, step := range report.Steps {
		done := ""
		if step.Done {
			done = " (done)"
		}
		fmt.Fprintf(m.Out, "  %d. %s%s\n", i+1, step.Description, done)
	}
	if m.output == formatWide && report.Configuration != "" {
		fmt.Fprintf(m.Out, "\nSluice's configuration:\n%s", printers.EscapeTerminal(report.Configuration))
	}
	if !finished {
		fmt.Fprintln(m.Out, "\nNothing was changed. --apply takes these steps.")
	}
	return nil
}

func (m *migrator) printFindings(title string, findings []migrate.Finding, blocking bool) {
	const shown = 5
	text := ""
	for _, finding := range findings {
		subjects := strings.Join(finding.Subjects, ", ")
		if more := len(finding.Subjects) - shown; more > 0 && m.output != formatWide {
			subjects = fmt.Sprintf("%s and %d more (-o wide lists all)", strings.Join(finding.Subjects[:shown], ", "), more)
		}
		if finding.Blocks == blocking {
			text += "  " + subjects + "\n    " + finding.Message + "\n"
		}
	}
	if text != "" {
		fmt.Fprintln(m.Out, printers.EscapeTerminal(title+text))
	}
}

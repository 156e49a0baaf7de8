package packages

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"regexp"
	"slices"
	"strings"
	"testing"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/labels"

	"github.com/sluice/sluice/test/cluster"
)

func TestAlertsFireWhenTheyShould(t *testing.T) {
	s := newShell(t, "promtool")
	var rule struct{ Spec json.RawMessage }
	s.decode(`cat "$ROOT/manifests/monitoring/alerts.yaml"`, &rule)
	s.write("rules.yaml", string(rule.Spec))
	s.run(`cp "$TESTDATA/alerts.yaml" .; promtool check rules rules.yaml; promtool test rules alerts.yaml`)
	s.want(`sed -n 's/.* alertname: //p' alerts.yaml | sort -u`, s.run(`sed -n 's/.*- alert: //p' "$ROOT/manifests/monitoring/alerts.yaml" | sort`))
}

type prometheus struct {
	*shell
	namespace, address string
	stop               func()
}

// startPrometheus does what the Prometheus Operator would with the installed ServiceMonitor and PrometheusRule.
func (s *shell) startPrometheus(namespace string, operator *cluster.Operator) prometheus {
	s.Helper()
	var monitor struct {
		Spec struct {
			Selector  metav1.LabelSelector
			Endpoints []struct {
				Port, Scheme  string
				HonorLabels   bool
				Authorization struct{ Credentials corev1.SecretKeySelector }
				TLSConfig     struct {
					ServerName string
					CA         struct{ Secret corev1.SecretKeySelector }
				}
			}
		}
	}
	get := `kubectl -n ` + namespace + ` get -o json `
	s.decode(get+`servicemonitors.monitoring.coreos.com sluice`, &monitor)
	endpoint := monitor.Spec.Endpoints[0]

	var ca, credentials corev1.Secret
	s.decode(get+`secret `+endpoint.TLSConfig.CA.Secret.Name, &ca)
	s.write("ca.crt", string(ca.Data[endpoint.TLSConfig.CA.Secret.Key]))
	// This control plane has no controller that fills in the token.
	s.decode(get+`secret `+endpoint.Authorization.Credentials.Name, &credentials)
	s.equal("the credentials", []string{string(credentials.Type), endpoint.Authorization.Credentials.Key},
		[]string{string(corev1.SecretTypeServiceAccountToken), corev1.ServiceAccountTokenKey})
	account, err := controlPlane.ConfigFor(s.Context(), namespace, credentials.Annotations[corev1.ServiceAccountNameKey])
	s.must(err)

	var services corev1.ServiceList
	s.decode(get+`services -l `+labels.FormatLabels(monitor.Spec.Selector.MatchLabels), &services)
	var jobs []string
	for _, service := range services.Items {
		for _, port := range service.Spec.Ports {
			if port.Name == endpoint.Port {
				jobs = append(jobs, fmt.Sprintf(`{job_name: %s, scheme: %s, honor_labels: %t, static_configs: [{targets: [%q]}],
					authorization: {credentials: %q}, tls_config: {ca_file: ca.crt, server_name: %q}}`,
					service.Name, endpoint.Scheme, endpoint.HonorLabels, operator.Address(port.TargetPort.String()), account.BearerToken, endpoint.TLSConfig.ServerName))
			}
		}
	}
	s.write("prometheus.yaml", `{global: {scrape_interval: 2s, evaluation_interval: 1s}, rule_files: [rules.yaml], scrape_configs: [`+strings.Join(jobs, ",")+`]}`)
	s.run(`kubectl -n ` + namespace + ` get prometheusrules.monitoring.coreos.com sluice -o jsonpath={.spec} >rules.yaml`)

	address, stop, err := controlPlane.Serve(s.Context(), "prometheus", s.path("bin/prometheus"), func(address string) []string {
		return []string{"--config.file=" + s.path("prometheus.yaml"), "--storage.tsdb.path=" + s.path("data"), "--web.listen-address=" + address}
	})
	s.must(err)
	s.Cleanup(stop)
	return prometheus{s, namespace, address, stop}
}

func (p prometheus) get(path string, data any) error {
	request, err := http.NewRequestWithContext(p.Context(), http.MethodGet, "http://"+p.address+"/api/v1/"+path, nil)
	p.must(err)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return err
	}
	defer func() { _ = response.Body.Close() }()
	answer := struct {
		Error string
		Data  any
	}{Data: data}
	if err := json.NewDecoder(response.Body).Decode(&answer); err != nil || answer.Error != "" {
		return fmt.Errorf("%s: %s %s", path, response.Status, answer.Error)
	}
	return nil
}

// wantSeries waits until a query has a result, and returns the values of a label in it.
func (p prometheus) wantSeries(query, label string) (values []string) {
	p.Helper()
	var found struct {
		Result []struct{ Metric map[string]string }
	}
	p.eventually(func() error {
		err := p.get("query?query="+url.QueryEscape(query), &found)
		if err == nil && len(found.Result) == 0 {
			return fmt.Errorf("%s has no result", query)
		}
		return err
	})
	for _, series := range found.Result {
		values = append(values, series.Metric[label])
	}
	return values
}

// wantDashboard runs every query of the installed dashboard, with the first choice of each variable.
func (p prometheus) wantDashboard() {
	p.Helper()
	var dashboard struct {
		Templating struct {
			List []struct{ Name, Type, Query string }
		}
		Panels []struct {
			Title, Type string
			Targets     []struct{ Expr, LegendFormat string }
		}
	}
	p.decode(`kubectl -n `+p.namespace+` get configmaps -l grafana_dashboard=1 -o jsonpath='{.items[0].data.sluice\.json}'`, &dashboard)
	p.equal("the namespace of a LocalQueue's series", p.wantSeries(`kueue_local_queue_status == 1`, "namespace"), []string{"team"})

	variables := []string{"$__rate_interval", "5m"}
	for _, variable := range dashboard.Templating.List {
		if variable.Type == "query" {
			call := regexp.MustCompile(`^label_values\((.+), (\w+)\)$`).FindStringSubmatch(variable.Query)
			variables = append(variables, "$"+variable.Name, p.wantSeries(call[1], call[2])[0])
		}
	}
	if len(dashboard.Panels) == 0 {
		p.Error("the dashboard has no panels")
	}
	for _, panel := range dashboard.Panels {
		if len(panel.Targets) == 0 && panel.Type != "row" {
			p.Errorf("panel %q has no query", panel.Title)
		}
		for _, target := range panel.Targets {
			query := strings.NewReplacer(variables...).Replace(target.Expr)
			p.wantSeries(query, "")
			for _, label := range regexp.MustCompile(`{{(\w+)}}`).FindAllStringSubmatch(target.LegendFormat, -1) {
				if strings.Join(p.wantSeries(query, label[1]), "") == "" {
					p.Errorf("panel %q: no series has the label %s of its legend", panel.Title, label[1])
				}
			}
		}
	}
}

// wantAlerts waits until just these alerts are pending or firing. While there is a leader, each must read real series.
func (p prometheus) wantAlerts(want ...string) {
	p.Helper()
	p.eventually(func() error {
		var loaded struct {
			Groups []struct {
				Rules []struct{ Name, Query, Health, State string }
			}
		}
		if err := p.get("rules", &loaded); err != nil {
			return err
		}
		var active []string
		for _, rule := range loaded.Groups[0].Rules {
			if !slices.Contains(want, "SluiceNoLeader") {
				p.wantSeries(regexp.MustCompile(`(sluice|kueue)_\w+`).FindString(rule.Query), "")
			}
			if rule.Health != "ok" || rule.State != "inactive" {
				active = append(active, rule.Name)
			}
		}
		if !slices.Equal(active, want) {
			return fmt.Errorf("the active or unhealthy alerts are %v, want %v", active, want)
		}
		return nil
	})
}

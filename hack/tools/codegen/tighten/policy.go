package main

import "fmt"

// The digits are bounded so that every match decodes, and fits 32 bits as seconds.
const durationPattern = `^([0-9]{1,5}([.][0-9]{1,3})?h)?([0-9]{1,7}([.][0-9]{1,3})?m)?([0-9]{1,9}([.][0-9]{1,3})?s)?$`

func isDuration(field string) string {
	return fmt.Sprintf("(%s != '' && %[1]s.matches('%s'))", field, durationPattern)
}

func queuePolicy(s *schema) {
	for _, name := range []string{"defaultRunTime", "maxRunTime", "minRunTime", "minRunTimeBeforeReclaim"} {
		edit(s, name, func(field *schema) {
			field.MaxLength = new(int64(40))
			rule(field, "", "must be a duration such as 90s, 10m or 1h30m, with at most 99999 hours; write a day as 24h", isDuration("self"))
			if name == "defaultRunTime" || name == "maxRunTime" {
				rule(field, "", "must be at least 1s", "!"+isDuration("self")+" || duration(self) >= duration('1s')")
			}
		})
	}
	for _, name := range []string{"perLocalQueue", "perUser"} {
		edit(s, name, func(caps *schema) {
			edit(caps, "maxResources", func(resources *schema) { resources.MaxProperties = new(int64(64)) })
		})
	}
	edit(s, "budgets", func(budgets *schema) {
		edit(budgets.Items.Schema, "resource", func(name *schema) { name.MinLength, name.MaxLength = new(int64(1)), new(int64(317)) })
	})
	rule(s, ".defaultRunTime", "must not exceed maxRunTime",
		"!has(self.defaultRunTime) || !has(self.maxRunTime) || !"+isDuration("self.defaultRunTime")+" || !"+isDuration("self.maxRunTime")+
			" || duration(self.defaultRunTime) <= duration(self.maxRunTime)")
}

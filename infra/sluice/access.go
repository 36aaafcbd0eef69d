package main

import (
	"encoding/json"
	"fmt"
	"maps"
	"net/http"
)

var (
	keyList    = listing{name: "keys", columns: "id role tenant name kinds CREATED=created_at EXPIRES=expires_at", paged: true}
	tenantList = listing{"tenants", "tenant " + countColumns + " OLDEST_WAIT_S=oldest_queued_seconds tokens_today daily_tokens", true, 50}
	usageList  = listing{name: "usage", columns: "day tenant model requests prompt_tokens completion_tokens cost_usd wasted_usd UNPRICED=unpriced_requests", paged: true}
)

var accessActions = []action{
	{use: "whoami", short: "Show the role and the limits of the key in SLUICE_KEY", run: func(c *call) error { return c.show(c.get(v1("me"))) }},
	{use: "keys", short: "List, create and revoke API keys", under: []action{
		keyList.action("list", "List keys, oldest first", ofTenant),
		{
			use: "create", short: "Make a key, and print its secret, which is never shown again", run: createKey,
			example: "  KEY=$(sluice keys create --tenant acme --name shop)",
			options: []option{
				{"role", aText, "tenant, service, viewer, monitor, worker or admin (default tenant)"},
				{"tenant", aText, "whose key it is, for the role tenant"},
				{"name", aText, "what it is for"},
				{"expires_at", aTime, "when it stops working, such as 2030-01-31T00:00:00Z"},
				{"kinds", someNames, "the only kinds that it may run, apart by commas"},
				{"endpoints", someNames, "the only named endpoints that it may call"},
				{"stores", someNames, "the only stores that its jobs may use"},
			},
		},
		{
			use: "revoke KEY_ID", short: "Revoke a key", run: deleteOne("keys", "Revoked %s."),
			options: []option{{"successor", aText, "the id of a key that takes over its schedules, which otherwise stop"}},
		},
	}},
	{use: "tenant", short: "List tenants, show or set one's plan, or erase one", under: []action{
		tenantList.action("list", "List the tenants with unfinished jobs, or with tokens today", option{"sort", aText, "by backlog, or by today's tokens (default backlog)"}),
		{use: "show TENANT", short: "Show a tenant's plan, and what it has spent", run: showOne("tenants")},
		{
			use: "set TENANT", short: "Change limits of a tenant's plan, and keep the others", run: setPlan,
			more:    "It reads the plan and puts it back, so of two at the same moment one can be lost.",
			example: "  sluice tenant set acme --daily-budget 5\n  sluice tenant set acme --unset daily-budget,models",
			options: []option{
				{"daily_budget_usd", aNumber, "US dollars for a UTC day"},
				{"monthly_budget_usd", aNumber, "US dollars for a UTC month"},
				{"daily_tokens", aNumber, "tokens for a UTC day, in place of the configured quota. 0 lifts that"},
				{"requests_per_minute", aNumber, "how many of its attempts start in a minute"},
				{"models", someNames, "the only models that it may ask for, apart by commas"},
				{"max_priority", aText, "high, normal or low"},
				{"unset", someNames, "limits to take out of the plan"},
			},
		},
		{
			use: "erase TENANT", short: "Erase a tenant's keys, schedules, jobs, files, usage and plan", run: eraseTenant,
			options: []option{{"yes", aSwitch, "do it, though it cannot be undone"}},
		},
	}},
	usageList.action("usage", "List tokens and cost by day, tenant and model", ofTenant,
		option{"from", aText, "the first UTC day, such as 2030-01-31 (default the last)"},
		option{"to", aText, "the last UTC day (default today)"},
	),
}

// deleteOne deletes the member of a collection that the argument names.
func deleteOne(collection, confirmation string) func(*call) error {
	return func(c *call) error {
		reply, err := c.send(http.MethodDelete, v1(collection, c.args[0])+c.query(), nil)
		return c.confirm(reply, err, confirmation, c.args[0])
	}
}

func createKey(c *call) error {
	reply, err := c.send(http.MethodPost, v1("keys"), c.given)
	if err != nil || c.json {
		return c.show(reply, err)
	}
	key := valuesOf(reply)
	note("Made the %s key with the id %s. Its secret is shown only now.", key["role"], key["id"])
	return printLine(key["key"])
}

// setPlan sends the present plan with the changes, since the API replaces a plan whole.
func setPlan(c *call) error {
	changes, err := c.changes()
	if err != nil {
		return err
	}
	path := v1("tenants", c.args[0])
	var account map[string]json.RawMessage
	if err := c.api.Do(c.ctx, http.MethodGet, path, nil, &account); err != nil {
		return err
	}
	// All else goes back, so that a limit which only a later server knows is not lifted.
	plan := map[string]any{}
	for field, value := range account {
		if field != "tenant" && field != "spent_today_usd" && field != "spent_this_month_usd" && field != "reserved_usd" {
			plan[field] = value
		}
	}
	maps.Copy(plan, changes)
	return c.show(c.send(http.MethodPut, path, plan))
}

func eraseTenant(c *call) error {
	if _, sure := take[bool](c, "yes"); !sure {
		return fmt.Errorf("this erases everything of %q, and cannot be undone: add --yes", c.args[0])
	}
	return deleteOne("tenants", "Erased %s.")(c)
}

// Application Insights, and the two alerts that say the scaler is not doing its job.

param name string
param location string
param principalId string
param alertEmails string[]

var monitoringMetricsPublisher = '3913510d-42f4-4e42-8a64-420c390055eb'

var alerts = [
  {
    name: 'missing-ticks'
    description: 'queue-scaler has not ticked for 15 minutes, so nothing is being scaled.'
    query: 'requests | where name =~ "tick"'
    operator: 'LessThan'
    threshold: 1
  }
  {
    name: 'failing-ticks'
    description: 'Three or more queue-scaler ticks failed in 15 minutes. /api/status has the cause.'
    query: 'requests | where name =~ "tick" and success == false'
    operator: 'GreaterThanOrEqual'
    threshold: 3
  }
]

resource workspace 'Microsoft.OperationalInsights/workspaces@2023-09-01' = {
  name: name
  location: location
  properties: { sku: { name: 'PerGB2018' }, retentionInDays: 30 }
}

resource insights 'Microsoft.Insights/components@2020-02-02' = {
  name: name
  location: location
  kind: 'web'
  properties: {
    Application_Type: 'web'
    WorkspaceResourceId: workspace.id
    DisableLocalAuth: true
    // Every decision is kept. host.json turns the host's own sampling off too.
    SamplingPercentage: 100
  }
}

resource publisher 'Microsoft.Authorization/roleAssignments@2022-04-01' = {
  scope: insights
  name: guid(insights.id, principalId, monitoringMetricsPublisher)
  properties: {
    roleDefinitionId: subscriptionResourceId('Microsoft.Authorization/roleDefinitions', monitoringMetricsPublisher)
    principalId: principalId
    principalType: 'ServicePrincipal'
  }
}

resource recipients 'Microsoft.Insights/actionGroups@2023-01-01' = {
  name: name
  location: 'global'
  properties: {
    enabled: true
    groupShortName: 'queue-scaler'
    emailReceivers: [for (address, index) in alertEmails: { name: 'email-${index}', emailAddress: address }]
  }
}

resource rules 'Microsoft.Insights/scheduledQueryRules@2023-12-01' = [
  for alert in alerts: {
    name: '${name}-${alert.name}'
    location: location
    properties: {
      description: alert.description
      enabled: true
      severity: 1
      scopes: [insights.id]
      evaluationFrequency: 'PT5M'
      windowSize: 'PT15M'
      autoMitigate: true
      // A new workspace has no tables yet to check the query against.
      skipQueryValidation: true
      criteria: {
        allOf: [{ query: alert.query, timeAggregation: 'Count', operator: alert.operator, threshold: alert.threshold }]
      }
      actions: { actionGroups: [recipients.id] }
    }
  }
]

output connectionString string = insights.properties.ConnectionString

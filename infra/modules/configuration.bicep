// Replaces all of the app's settings. This is a deployment of its own so that its output records exactly what the
// template last set: deploy.sh compares the live settings with it to find those changed by hand.

import { appSettings } from 'app-settings.bicep'
import { scaler } from 'types.bicep'

param app object
param scalers scaler[]
param extra object

@secure()
param kept object

var declared = appSettings(app, scalers, extra)

resource site 'Microsoft.Web/sites@2023-12-01' existing = {
  name: app.name
}

resource settings 'Microsoft.Web/sites/config@2023-12-01' = {
  parent: site
  name: 'appsettings'
  properties: union(declared, kept)
}

output declared object = declared

// Replace each <placeholder>, then run: infra/deploy.sh --resource-group GROUP
using 'main.bicep'

param scalers = [
  {
    name: 'orders'

    // The queue and the target may each be in any resource group of this tenant.
    storageAccountId: '/subscriptions/<subscription>/resourceGroups/<group>/providers/Microsoft.Storage/storageAccounts/<account>'
    queues: ['orders']
    target: '/subscriptions/<subscription>/resourceGroups/<group>/providers/Microsoft.Compute/virtualMachineScaleSets/<name>'

    // The most that you will pay for.
    maxReplicas: 20

    // One replica for this many messages. modules/types.bicep lists every other field.
    queueLength: 5

    // Set this to see what it would do before it touches anything.
    dryRun: false
  }
]

// Who is told when ticks stop or fail.
param alertEmails = []

// For a large fleet, keep the settings in a file and grant roles on whole resource groups:
//
// param settings = loadJsonContent('fleet.json')
// param groupRoles = [
//   {
//     resourceGroupId: '/subscriptions/<subscription>/resourceGroups/<group>'
//     queues: true
//     targetTypes: ['Microsoft.Compute/virtualMachineScaleSets']
//   }
// ]

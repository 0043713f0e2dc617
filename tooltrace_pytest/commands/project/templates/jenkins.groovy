// Each agent needs Python 3.11 or newer, with venv.
pipeline {
  agent none
  parameters {
    booleanParam(name: 'NIGHTLY', defaultValue: false, description: 'Run live, and add this sweep to the baseline')
  }
  options {
    // Each stage empties its workspace first, so that no earlier build's results or baseline are read.
    skipDefaultCheckout()
  }
  stages {
    stage('Sweep') {
      matrix {
        axes {
          axis {
            name 'SHARD'
            values %{quoted_indexes}
          }
        }
        agent any
        stages {
          stage('Shard') {
            environment {
              SHARDS = '%{shards}'
              %{secret}
            }
            steps {
              deleteDir()
              checkout scm
              sh '''
                %{install}
              '''
              sh '''
                %{sweep}
              '''
              stash name: "shard-${SHARD}", includes: 'tooltrace-shards/**'
            }
            post {
              always {
                junit testResults: 'tooltrace-junit/*.xml', allowEmptyResults: true, skipMarkingBuildUnstable: true
              }
            }
          }
        }
      }
    }
    stage('Gate') {
      agent any
      steps {
        deleteDir()
        checkout scm
        %{unstash}
        sh '''
          %{install}
        '''
        sh '''
          %{gate}
        '''
      }
      post {
        always {
          archiveArtifacts artifacts: 'tooltrace-results/**, tooltrace-baselines/**', allowEmptyArchive: true
        }
      }
    }
  }
}
